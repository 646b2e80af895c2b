"""The public data sets' own folder layouts, recognised from their file names."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from lgeseg.cohorts.case import Case, Found, named_sequence
from lgeseg.imaging import nifti, volume_files
from lgeseg.imaging.inputs import ScanSource, stem
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import ACDC, EMIDEC, MNMS, MSCMRSEG, MaskValues
from lgeseg.schemas.sequence import Sequence


@dataclass(frozen=True)
class Layout:
    """The patterns match the end of `folder/stem`. A mask and its scan share the group `scan`."""

    image: str
    mask: str
    mask_values: MaskValues
    sequence: Sequence | None = None
    masks_required: bool = False
    # The scans are whole cines, whose masks outline a few of their phases.
    has_phases: bool = False


_MSCMRSEG = r"/(?P<scan>(?P<patient>[^/]+)_(?P<sequence>C0|T2|LGE|DE))"
_ACDC = r"/(?P<scan>(?P<patient>[^/]+)_frame\d+)"
_EMIDEC = r"/(?P<scan>(?P<patient>Case_[^/]+))"
_MNMS = r"/(?P<scan>(?P<patient>[^/]+)_sa)"
# M&Ms-2 has a file for each labelled phase.
_MNMS_2 = r"/(?P<scan>(?P<patient>[^/]+)_SA_E[DS])"
# MyoPS aligns a patient's sequences, and has one mask for them all.
_MYOPS_MASK = r"/(?P<scan>[^/]+)_gd"
LAYOUTS = (
    Layout(_MSCMRSEG, _MSCMRSEG + "_manual", MSCMRSEG),
    Layout(_ACDC, _ACDC + "_gt", ACDC, Sequence.BSSFP, masks_required=True),
    Layout("Images" + _EMIDEC, "Contours" + _EMIDEC, EMIDEC, Sequence.LGE),
    Layout(_MNMS, _MNMS + "_gt", MNMS, Sequence.BSSFP, has_phases=True),
    Layout(_MNMS_2, _MNMS_2 + "_gt", MNMS, Sequence.BSSFP),
)


def match(pattern: str, path: Path) -> re.Match[str] | None:
    tail = f"{path.absolute().parent.name}/{stem(path)}"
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
            case = Case(name["patient"], sequence, image, mask, layout.mask_values)
            found.cases += _labelled_phases(case, image, found) if layout.has_phases else [case]
        found.problems += [f"{masks[s][0]} has no scan." for s in masks if s not in images]
    _give_shared_masks(files, found)
    return found


def _labelled_phases(case: Case, image: Path, found: Found) -> list[Case]:
    if not case.mask:
        return [case]
    try:
        masks = nifti.read_phases(volume_files.as_nifti(case.mask)[0], lambda n: range(1, n + 1))
    except InputError as error:
        found.problems.append(str(error))
        return []
    return [
        replace(case, image=ScanSource(path=image.absolute(), name=stem(image), phase=mask.phase))
        for mask in masks
        if mask.voxels.any()
    ] or [replace(case, mask=None)]  # the test set's masks were published blank


def _give_shared_masks(files: list[Path], found: Found) -> None:
    """A shared mask goes to the LGE scan alone. As source data, it would give a test mask away."""
    shared = _by_scan(_MYOPS_MASK, files, found)
    for index, case in enumerate(found.cases):
        if case.sequence is Sequence.LGE and not case.mask and case.patient.lower() in shared:
            found.cases[index] = replace(case, mask=shared.pop(case.patient.lower())[0])
    found.problems += [f"{mask} has no LGE scan without a mask." for mask, _ in shared.values()]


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
