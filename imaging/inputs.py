"""Which files a user means by a folder: the scans to segment, and the masks to compare."""

import re
from collections import defaultdict
from collections.abc import Sequence as Many
from dataclasses import dataclass, field
from pathlib import Path

from lgeseg.imaging import nifti
from lgeseg.imaging.case import named_sequence, visible_files
from lgeseg.imaging.layouts import LAYOUTS, match
from lgeseg.schemas.anatomy import MaskValues, Sequence
from lgeseg.schemas.errors import InputError

_MASK_SUFFIX = re.compile(r"_(seg|manual|gt|mask|labels?)$", re.IGNORECASE)
_MASK_FOLDERS = ("contours", "labelstr", "labelsts")
_IMAGE_FOLDERS = ("images", "imagestr", "imagests")


def find_scans(sources: Many[Path]) -> tuple[list[Path], list[Path]]:
    """The scans, and the files in folders that were passed over: masks, bSSFP and T2 scans."""
    scans: dict[Path, Path] = {}
    passed_over = []
    for source in sources:
        inside = _nifti_files(source)
        others = [p for p in inside if source.is_dir() and (_is_mask(p) or _is_other_sequence(p))]
        if len(others) == len(inside):
            raise InputError(f"{source} holds no LGE scan as a .nii or .nii.gz file.")
        passed_over += others
        for path in inside:
            if path not in others:
                scans.setdefault(path.parent.resolve() / path.name, path)
    return list(scans.values()), passed_over


def require_distinct_masks(scans: Many[Path], out: Path) -> None:
    """Refuses scans whose masks would overwrite each other, or an input."""
    inputs = {scan.resolve() for scan in scans}
    by_mask = defaultdict(list)
    problems = []
    for scan in scans:
        by_mask[nifti.mask_name(scan).casefold()].append(str(scan))
        if (mask := out / nifti.mask_name(scan)).resolve() in inputs:
            problems.append(f"The mask of {scan} would overwrite the input {mask}.")
    problems += [
        f"{' and '.join(same)} would get the same mask file. Rename them, or predict them apart."
        for same in by_mask.values()
        if len(same) > 1
    ]
    if problems:
        raise InputError("\n".join(problems))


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


def values_by_name(mask: Path) -> MaskValues | None:
    """The mask values of the public data set whose masks are named like this one."""
    return next((layout.mask_values for layout in LAYOUTS if match(layout.mask, mask)), None)


def _nifti_files(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    return [p for p in visible_files(source) if nifti.is_nifti(p)] if source.is_dir() else [source]


def _masks_by_name(source: Path) -> dict[str, Path]:
    files = _nifti_files(source)
    plain = [path for path in files if path.parent.name.lower() not in _IMAGE_FOLDERS]
    by_name: dict[str, Path] = {}
    for path in [path for path in files if _is_mask(path)] or plain:
        if (first := by_name.setdefault(_scan_name(path), path)) != path:
            raise InputError(f"{first} and {path} are both masks of {_scan_name(path)}.")
    return by_name


def _scan_name(mask: Path) -> str:
    return _MASK_SUFFIX.sub("", nifti.stem(mask)).removesuffix("_0000")


def _is_mask(path: Path) -> bool:
    return bool(_MASK_SUFFIX.search(nifti.stem(path))) or path.parent.name.lower() in _MASK_FOLDERS


def _is_other_sequence(path: Path) -> bool:
    name = match(LAYOUTS[0].image, path)
    return name is not None and named_sequence(name["sequence"]) is not Sequence.LGE
