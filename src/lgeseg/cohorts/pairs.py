"""Which predicted mask goes with which true one, and what the values in a mask file mean."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from lgeseg.cohorts.layouts import LAYOUTS, match
from lgeseg.imaging import masks, nifti
from lgeseg.imaging.inputs import MASK_SUFFIX, files_in, is_mask
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import MaskValues


@dataclass
class Pairs:
    by_name: dict[str, tuple[Path, Path]] = field(default_factory=dict)
    unpaired: list[Path] = field(default_factory=list)


def pair_masks(predicted: Path, true: Path) -> Pairs:
    """Two files are a pair. In folders, masks pair up by their scan's name."""
    if predicted.is_file() and true.is_file():
        return Pairs({_scan_name(true): (predicted, true)})
    ours, theirs = _masks_by_name(predicted), _masks_by_name(true)
    pairs = Pairs({name: (path, theirs[name]) for name, path in ours.items() if name in theirs})
    pairs.unpaired = [p for name, p in (ours | theirs).items() if name not in pairs.by_name]
    if not pairs.by_name:
        raise InputError(
            f"No mask in {predicted} has a partner in {true}. Partners have the same name, "
            "apart from an ending such as _seg, _manual or _gt."
        )
    return pairs


def values_of(mask: Path, voxels: NDArray[Any]) -> MaskValues:
    """Known from the values themselves, or from a name like those of a public data set's masks."""
    by_name = (layout.mask_values for layout in LAYOUTS if match(layout.mask, mask))
    if values := next(by_name, None) or masks.evident_values(voxels):
        return values
    raise InputError(
        f"Nothing says which structure each value marks in {mask}. "
        "Say so with --values, for example: --values myo=1,lv=2,rv=3"
    )


def _masks_by_name(source: Path) -> dict[str, Path]:
    files = [path for path in files_in(source) if nifti.is_nifti(path)]
    by_name: dict[str, Path] = {}
    for path in [path for path in files if is_mask(path)] or files:
        if (first := by_name.setdefault(_scan_name(path), path)) != path:
            raise InputError(f"{first} and {path} are both masks of {_scan_name(path)}.")
    return by_name


def _scan_name(mask: Path) -> str:
    return MASK_SUFFIX.sub("", nifti.stem(mask)).removesuffix("_0000")
