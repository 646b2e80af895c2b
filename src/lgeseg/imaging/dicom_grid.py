"""Finds the even grid that a stack's slices lie on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
from numpy.typing import NDArray

from lgeseg.imaging.dicom_series import Frame, Plane
from lgeseg.imaging.dicom_tags import number
from lgeseg.imaging.volume import LPS_TO_RAS, Spacing
from lgeseg.schemas.errors import InputError

# How far a slice may lie from its place in an even stack: as a share of the spacing, and sideways.
UNEVEN = 0.2
ASIDE_MM = 5.0


@dataclass(frozen=True)
class Grid:
    # From (slice, row, column) to RAS+ mm.
    affine: NDArray[np.float64]
    spacing_mm: Spacing
    # How far the slice that is furthest to the side lies from its place.
    aside_mm: float


def fit_grid(frames: Sequence[Frame]) -> Grid:
    """The even grid that most of a stack's slices lie on."""
    plane, tags = usual_plane(frames), frames[0].tags
    if odd := [n for n, frame in enumerate(frames, 1) if not frame.plane.matches(plane)]:
        raise InputError(f"It is not one stack: slice {odd[0]} differs in orientation or size.")
    gaps = np.diff(centres_of(frames) @ plane.normal).tolist()
    stated_mm = abs(number(tags, "SpacingBetweenSlices"))
    slice_mm = stated_mm or number(tags, "SliceThickness")
    if gaps:
        middle = median(gaps)
        usual = [mm for mm in gaps if abs(mm - middle) <= 0.015 * middle] or gaps
        slice_mm = sum(usual) / len(usual)
    # A series of one slice states a spacing that it never used.
    one_series = len({frame.tags.get("SeriesNumber") for frame in frames}) == 1
    grid, off_mm = place_on_grid(frames, range(len(frames)), slice_mm)
    if off_mm > UNEVEN * slice_mm or (one_series and 0 < 1.5 * stated_mm < slice_mm):
        listed = ", ".join(f"{mm:.1f}" for mm in gaps)
        raise InputError(
            f"It is missing a slice, or is not an even stack. Its gaps are {listed} mm."
        )
    if grid.aside_mm > ASIDE_MM:
        raise InputError(f"It is not one stack: a slice lies {grid.aside_mm:.0f} mm to the side.")
    return grid


def place_on_grid(
    frames: Sequence[Frame], slices: Iterable[int], slice_mm: float
) -> tuple[Grid, float]:
    """The grid that has these frames in those slices, and their worst misfit along the normal."""
    plane, centres = usual_plane(frames), centres_of(frames)
    ranks = np.array(list(slices))[:, None]
    step = plane.normal * slice_mm
    if len(set(ranks.flat)) > 2:
        # Slices that all slide sideways by as much make a sheared grid.
        first, last = ranks.argmin(), ranks.argmax()
        sheared = (centres[last] - centres[first]) / (ranks[last] - ranks[first])
        straight = np.ptp(centres - ranks * sheared, axis=0).max() < 0.1
        step = sheared if straight and sideways_mm(sheared, plane) > 0.05 else step
    starts = centres - ranks * step
    start = np.sort(starts, axis=0)[len(starts) // 2]
    row_mm, column_mm = plane.pixel_mm
    affine = np.eye(4)
    affine[:3].T[:] = (
        step,
        plane.down_column * row_mm,
        plane.along_row * column_mm,
        start - plane.to_centre,
    )
    grid = Grid(
        LPS_TO_RAS @ affine, (slice_mm, row_mm, column_mm), sideways_mm(starts - start, plane)
    )
    return grid, float(np.abs((starts - start) @ plane.normal).max())


def usual_plane(frames: Sequence[Frame]) -> Plane:
    return Counter(frame.plane for frame in frames).most_common(1)[0][0]


def centres_of(frames: Sequence[Frame]) -> NDArray[np.float64]:
    return np.asarray(np.add([f.position for f in frames], [f.plane.to_centre for f in frames]))


def sideways_mm(shift: NDArray[np.float64], plane: Plane) -> float:
    """The longest of some shifts within the plane."""
    return float(np.hypot(shift @ plane.along_row, shift @ plane.down_column).max())
