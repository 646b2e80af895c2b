"""Which predicted mask goes with which true one, and what a mask's name says of its values."""

from dataclasses import dataclass, field
from pathlib import Path

import nibabel as nib

from lgeseg.cohorts.layouts import LAYOUTS, match
from lgeseg.imaging.inputs import (
    MASK_SUFFIX,
    files_in,
    is_mask,
    is_segmentation,
    is_volume_file,
    stem,
)
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import FINDINGS, MaskValues

type Mask = Path | nib.Nifti1Image

# These belong to the mask beside them.
_PARTS = (*(f"_{finding.name.lower()}" for finding in FINDINGS), "_remote")


@dataclass
class Pairs:
    by_name: dict[str, tuple[Mask, Mask]] = field(default_factory=dict)
    unpaired: list[Path] = field(default_factory=list)


def pair_masks(predicted: Mask, true: Mask) -> Pairs:
    """Two masks are a pair. In folders, masks pair up by their scan's name."""
    if not isinstance(predicted, Path) or not isinstance(true, Path):
        path = true if isinstance(true, Path) else Path(true.get_filename() or "image")
        return Pairs({_scan_name(path): (predicted, true)})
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


def values_by_name(mask: Path) -> MaskValues | None:
    return next((layout.mask_values for layout in LAYOUTS if match(layout.mask, mask)), None)


def _masks_by_name(source: Path) -> dict[str, Path]:
    everything = files_in(source)
    volumes = (path for path in everything if is_volume_file(path))
    files = [path for path in volumes if not stem(path).lower().endswith(_PARTS)]
    # A results folder has each SEG as a NIfTI file too.
    files = files or [path for path in everything if is_segmentation(path)]
    by_name: dict[str, Path] = {}
    for path in [path for path in files if is_mask(path)] or files:
        if (first := by_name.setdefault(_scan_name(path), path)) != path:
            raise InputError(f"{first} and {path} are both masks of {_scan_name(path)}.")
    return by_name


def _scan_name(mask: Path) -> str:
    return MASK_SUFFIX.sub("", stem(mask).removesuffix(".dcm")).removesuffix("_0000")
