"""The scans that lgeseg takes. Files are held to these limits, and so is the served graph."""

import math
from collections.abc import Sequence

MAX_VOXELS = 2**27  # 128 slices of 1024 x 1024
MAX_MESSAGE_BYTES = 4 * MAX_VOXELS + 2**20
MAX_SLICES = 512
# What a file may hold besides its voxels.
MAX_HEADER_BYTES = 2**26
MIN_SIDE_PX = 8
PIXEL_MM = (0.1, 10.0)
SLICE_MM = (0.1, 50.0)
MAX_SIDE_MM = 1300.0

SIZE_RULE = (
    f"a scan has 1 to {MAX_SLICES} slices, at least {MIN_SIDE_PX} rows and columns, "
    f"and at most {MAX_VOXELS:,} voxels"
)
SPACING_RULE = (
    f"slices lie {SLICE_MM[0]:g} to {SLICE_MM[1]:g} mm apart, pixels measure {PIXEL_MM[0]:g} to "
    f"{PIXEL_MM[1]:g} mm, and a slice is at most {MAX_SIDE_MM:g} mm across"
)


def grid_problem(shape: Sequence[int], spacing_mm: Sequence[float]) -> str | None:
    """What is wrong with a `[slices, rows, columns]` grid, or None."""
    if not (
        1 <= shape[0] <= MAX_SLICES
        and min(shape[1:]) >= MIN_SIDE_PX
        and math.prod(shape) <= MAX_VOXELS
    ):
        return f"its size is {' x '.join(map(str, shape))}, but {SIZE_RULE}"
    ranges = (SLICE_MM, PIXEL_MM, PIXEL_MM)
    if not all(
        low <= mm <= high for mm, (low, high) in zip(spacing_mm, ranges, strict=True)
    ) or any(shape[axis] * spacing_mm[axis] > MAX_SIDE_MM for axis in (1, 2)):
        return f"its spacing is {' x '.join(f'{mm:g}' for mm in spacing_mm)} mm, but {SPACING_RULE}"
    return None
