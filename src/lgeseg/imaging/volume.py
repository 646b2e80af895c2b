"""A volume with its geometry. Past this point, axes are slices, rows, columns and units are mm."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from lgeseg.schemas.errors import InputError

type Spacing = tuple[float, float, float]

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

    def describe_grid(self) -> str:
        size = " x ".join(map(str, self.voxels.shape))
        grid = f"{size} voxels of {' x '.join(f'{mm:.4g}' for mm in self.spacing_mm)} mm"
        if self.affine is None:
            return grid
        origin = ", ".join(f"{mm:.1f}" for mm in self.affine[:3, 3])
        return f"{grid}, towards {''.join(orientations.aff2axcodes(self.affine))} from ({origin})"


def align(mask: Volume, scan: Volume) -> NDArray[Any]:
    """The mask's voxels in the scan's axis order. A mask on another grid is refused."""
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
        corners = np.array(list(itertools.product(*((0, n - 1) for n in voxels.shape), [1])))
        if (
            voxels.shape == scan.voxels.shape
            and np.abs(corners @ drift.T).max() < _TOLERANCE_VOXELS
        ):
            return voxels
        unturned = np.array_equal(turn, [[0, 1], [1, 1], [2, 1]])
        if same_layout and unturned and not (mask.placed and scan.placed):
            return voxels
    raise InputError(
        f"{mask.name} does not lie on the grid of {scan.name}:\n"
        f"  {mask.describe_grid()}\n  {scan.describe_grid()}"
    )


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
