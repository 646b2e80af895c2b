"""The public data sets' own folder layouts, recognised from their file names."""

import re
from dataclasses import dataclass
from pathlib import Path

from lgeseg.cohorts.case import Case, Found, named_sequence
from lgeseg.imaging import nifti
from lgeseg.schemas.labels import ACDC, EMIDEC, MSCMRSEG, MaskValues
from lgeseg.schemas.sequence import Sequence


@dataclass(frozen=True)
class Layout:
    """The patterns match the end of `folder/stem`. A mask and its scan share the group `scan`."""

    image: str
    mask: str
    mask_values: MaskValues
    sequence: Sequence | None = None
    masks_required: bool = False


_MSCMRSEG = r"/(?P<scan>(?P<patient>[^/]+)_(?P<sequence>C0|T2|LGE))"
_ACDC = r"/(?P<scan>(?P<patient>[^/]+)_frame\d+)"
_EMIDEC = r"/(?P<scan>(?P<patient>Case_[^/]+))"
LAYOUTS = (
    Layout(_MSCMRSEG, _MSCMRSEG + "_manual", MSCMRSEG),
    Layout(_ACDC, _ACDC + "_gt", ACDC, Sequence.BSSFP, masks_required=True),
    Layout("Images" + _EMIDEC, "Contours" + _EMIDEC, EMIDEC, Sequence.LGE),
)


def match(pattern: str, path: Path) -> re.Match[str] | None:
    tail = f"{path.absolute().parent.name}/{nifti.stem(path)}"
    return re.search(pattern + "$", tail, re.IGNORECASE)


def find_in_layouts(files: list[Path]) -> Found:
    found = Found()
    for layout in LAYOUTS:
        images = _by_scan(layout.image, files, found)
        masks = _by_scan(layout.mask, files, found)
        for scan, (image, name) in images.items():
            mask = masks[scan][0] if scan in masks else None
            if mask is None and layout.masks_required:
                found.problems.append(f"{image} has no mask.")
            sequence = layout.sequence or named_sequence(name["sequence"])
            found.cases.append(Case(name["patient"], sequence, image, mask, layout.mask_values))
        found.problems += [f"{masks[s][0]} has no scan." for s in masks if s not in images]
    return found


def _by_scan(
    pattern: str, files: list[Path], found: Found
) -> dict[str, tuple[Path, re.Match[str]]]:
    by_scan: dict[str, tuple[Path, re.Match[str]]] = {}
    for path in files:
        if name := match(pattern, path):
            first, _ = by_scan.setdefault(name["scan"].lower(), (path, name))
            if first != path:
                found.problems.append(f"{first} and {path} are both {name['scan']}. Remove one.")
    return by_scan
