"""Which scans a user means by some files and folders."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydicom.misc import is_dicom

from lgeseg.imaging import dicom, nifti
from lgeseg.imaging.folders import visible_files
from lgeseg.schemas.errors import InputError

MASK_SUFFIX = re.compile(r"_(seg|manual|gt|mask|labels?)$", re.IGNORECASE)
_MASK_FOLDERS = ("contours", "labelstr", "labelsts")
# MS-CMRSeg's other sequences, and what lgeseg itself writes.
_NOT_LGE = re.compile(r"_(C0|T2|scar)$", re.IGNORECASE)


def read_scan(path: Path, series: int | None = None, phase: int | None = None) -> nifti.NiftiVolume:
    """A NIfTI file, or the folder of a DICOM series."""
    if path.is_dir():
        return dicom.read_series(path, series, phase)
    if not nifti.is_nifti(path) and path.is_file() and is_dicom(path):
        raise InputError(f"{path} is one DICOM file. Give the folder of its series.")
    return nifti.read_scan(path)


def find_scans(sources: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The scans, and the files in folders that were passed over as masks, bSSFP or T2."""
    scans: dict[Path, Path] = {}
    passed_over: list[Path] = []
    for source in sources:
        own = []
        for path in files_in(source):
            if path == source:
                own.append(path)
            elif nifti.is_nifti(path):
                other = is_mask(path) or _NOT_LGE.search(nifti.stem(path))
                (passed_over if other else own).append(path)
            elif path.parent not in own[-1:] and not path.name.endswith("_seg.dcm"):
                own += [path.parent] if path.name != "DICOMDIR" and is_dicom(path) else []
        if not own:
            raise InputError(f"{source} holds no LGE scan, as NIfTI or DICOM.")
        scans |= {path.parent.resolve() / path.name: path for path in own}
    return list(scans.values()), passed_over


def files_in(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    return list(visible_files(source)) if source.is_dir() else [source]


def is_mask(path: Path) -> bool:
    return bool(MASK_SUFFIX.search(nifti.stem(path))) or path.parent.name.lower() in _MASK_FOLDERS
