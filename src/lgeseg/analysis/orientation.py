"""Which way a stack lies in the patient, and so which end of it is the apex."""

import numpy as np
from numpy.typing import NDArray

from lgeseg.imaging.volume import Volume
from lgeseg.schemas.labels import Label, Labels, region

# In RAS+, a heart points left, forwards and down. MS-CMRSeg's all lie within 25 degrees of this.
_TO_APEX = np.array([-0.66, 0.66, -0.36])
_LEAST_COSINE = 0.6
# Masks that lack their apical slices can narrow the wrong way, by up to 0.58 in MS-CMRSeg.
_CLEAR_WIDENING = 0.65


class Unplaceable(Exception):
    """The segments cannot be placed on this heart; the message says why."""


def anatomical_axes(scan: Volume) -> NDArray[np.float64] | None:
    """As columns, the RAS+ directions of slices, rows and columns; None if the header has none.

    A short-axis stack is oblique. One that lies along an axis of the scanner has had its
    orientation reset, as happens when an array is saved with its spacing alone.
    """
    if scan.affine is None or not scan.placed:
        return None
    axes = scan.affine[:3, :3] / np.linalg.norm(scan.affine[:3, :3], axis=0)
    normal = np.cross(axes[:, 1], axes[:, 2])
    return None if np.abs(normal).max() > np.cos(np.radians(1)) else np.asarray(axes)


def apex_comes_first(labels: Labels, scan: Volume) -> bool:
    """By the header where it can say, and else by the heart's shape where that is clear."""
    wider = widening(labels)
    by_shape = wider > 0 if abs(wider) >= _CLEAR_WIDENING else None
    axes = anatomical_axes(scan)
    cosine = 0.0 if axes is None else float(_TO_APEX @ axes[:, 0])
    if abs(cosine) >= _LEAST_COSINE:
        if by_shape == (cosine > 0):
            raise Unplaceable("the header and the heart's shape put the apex at opposite ends")
        return cosine < 0
    if by_shape is None:
        raise Unplaceable("neither the header nor the heart's shape says which end is the apex")
    return by_shape


def widening(labels: Labels) -> float:
    """From the first half of the stack to the last, from -2 to 2.

    Both ventricles count: in a stack that reaches the valves, the left narrows at the base too.
    """
    myo, lv, rv = (
        np.array([np.count_nonzero(one) for one in region(labels, structure)])
        for structure in (Label.Myo, Label.LV, Label.RV)
    )
    whole = (myo > 0) & (lv > 0)
    half, total = int(whole.sum()) // 2, 0.0
    for areas in ((myo + lv)[whole], rv[whole]):
        first, last = int(areas[:half].sum()), int(areas[::-1][:half].sum())
        total += (last - first) / max(first + last, 1)
    return total
