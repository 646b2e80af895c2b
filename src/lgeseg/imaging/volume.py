"""A volume with its geometry. Past this point, axes are slices, rows, columns and units are mm."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from lgeseg.schemas.errors import InputError
from lgeseg.schemas.limits import MAX_VOXELS

type Spacing = tuple[float, float, float]

# DICOM and ITK count towards the left and the back; NIfTI towards the right and the front.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

# Headers hold float32, and tools round them further when they save a mask.
_TOLERANCE_VOXELS = 0.2
_TOLERANCE_SPACING = 0.01


@dataclass(frozen=True)
class Volume:
    voxels: NDArray[Any]
    spacing_mm: Spacing
    # From (slice, row, column) to RAS+ mm. None where the file gives no position at all.
    affine: NDArray[np.float64] | None
    # False where the affine is a placeholder that gives the axes' directions at most.
    placed: bool
    name: str
    # Such as MR, where the file says.
    modality: str | None = field(default=None, kw_only=True)
    # Which volume of a 4D file it is, from 1.
    phase: int | None = field(default=None, kw_only=True)

    def describe_grid(self) -> str:
        size = " x ".join(map(str, self.voxels.shape))
        grid = f"{size} voxels of {' x '.join(f'{mm:.4g}' for mm in self.spacing_mm)} mm"
        if self.affine is None:
            return grid
        origin = ", ".join(f"{mm:.1f}" for mm in self.affine[:3, 3])
        return f"{grid}, towards {''.join(orientations.aff2axcodes(self.affine))} from ({origin})"


def align(mask: Volume, scan: Volume) -> NDArray[Any]:
    """The mask's voxels on the scan's grid. It may be cropped or padded, but not resampled."""
    same_layout = mask.voxels.shape == scan.voxels.shape and np.allclose(
        mask.spacing_mm, scan.spacing_mm, rtol=_TOLERANCE_SPACING
    )
    if mask.affine is None or scan.affine is None:
        if same_layout:
            return mask.voxels
    else:
        to_scan = np.linalg.solve(scan.affine, mask.affine)
        turn = orientations.io_orientation(to_scan)
        voxels: NDArray[Any] = orientations.apply_orientation(mask.voxels, turn)
        drift = to_scan @ orientations.inv_ornt_aff(turn, mask.voxels.shape) - np.eye(4)
        shifts = _corners(voxels.shape) @ drift[:3].T
        start = np.rint(shifts[0])
        if np.abs(shifts - start).max() < _TOLERANCE_VOXELS:
            if voxels.shape == scan.voxels.shape:
                if not start.any():
                    return voxels
            # No heart lies in a slice's corner: that mask was cut, and its origin left as it was.
            elif (mask.placed and scan.placed) and (
                voxels.shape[1:] == scan.voxels.shape[1:] or np.rint(to_scan[1:3, 3]).any()
            ):
                pasted = _pasted(voxels, start.astype(int), scan.voxels.shape)
                if np.count_nonzero(pasted) == np.count_nonzero(voxels):
                    return pasted
        unturned = np.array_equal(turn, [[0, 1], [1, 1], [2, 1]])
        if same_layout and unturned and not (mask.placed and scan.placed):
            return voxels
    raise InputError(
        f"{mask.name} does not lie on the grid of {scan.name}:\n"
        f"  {mask.describe_grid()}\n  {scan.describe_grid()}"
    )


def common_grid(one: Volume, other: Volume) -> Volume:
    """`one`, with room for `other` if they are two crops of one grid."""
    same_size = sorted(one.voxels.shape) == sorted(other.voxels.shape)
    if same_size or one.affine is None or other.affine is None or not (one.placed and other.placed):
        return one
    theirs = _corners(other.voxels.shape) @ np.linalg.solve(one.affine, other.affine).T
    corners = np.rint(np.vstack([theirs, _corners(one.voxels.shape)]))[:, :3]
    start, lengths = corners.min(axis=0), np.ptp(corners, axis=0) + 1
    if tuple(lengths) == one.voxels.shape and np.rint(theirs[0, 1:3]).any():
        return one
    # A margin keeps both from the corner, where `align` would not trust them.
    start, lengths = start - (0, 1, 1), lengths + np.array([0, 2, 2])
    if lengths.prod() > MAX_VOXELS:
        return one
    affine = one.affine.copy()
    affine[:, 3] = one.affine @ [*start, 1]
    voxels = _pasted(one.voxels, -start.astype(int), tuple(lengths.astype(int)))
    both = replace(one, voxels=voxels, affine=affine)
    try:
        align(other, both)
    except InputError:
        return one
    return both


def _corners(shape: tuple[int, ...]) -> NDArray[Any]:
    return np.array(list(itertools.product(*((0, n - 1) for n in shape), [1])))


def _pasted(voxels: NDArray[Any], start: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    pasted = np.zeros(shape, voxels.dtype)
    low, high = np.maximum(start, 0), np.minimum(start + voxels.shape, shape)
    if (low < high).all():
        pasted[*map(slice, low, high)] = voxels[*map(slice, low - start, high - start)]
    return pasted


def as_image(voxels: NDArray[Any], name: str) -> NDArray[np.float32]:
    """float32 voxels, provided that they show something."""
    if voxels.dtype.kind not in "buif":
        raise InputError(f"{name} holds {voxels.dtype} values. Give a magnitude or real image.")
    with np.errstate(over="ignore"):
        image = np.ascontiguousarray(voxels, dtype=np.float32)
    low, high = image.min(), image.max()
    if not np.isfinite([low, high]).all():
        count = np.count_nonzero(~np.isfinite(image))
        raise InputError(f"{name} has {count:,} voxels that are NaN or infinite.")
    if low == high:
        raise InputError(f"{name} is blank: every voxel is {low:g}.")
    return image
