"""Which scans a user means by some files and folders, and reading them with their masks."""

import re
from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
from pydicom.misc import is_dicom

from lgeseg.imaging import dicom, nifti
from lgeseg.imaging.folders import visible_files
from lgeseg.imaging.mask_files import read_labels, read_mask
from lgeseg.imaging.sources import Remark, ScanSource, Search
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.progress import OnProgress

__all__ = [
    *("MASK_SUFFIX", "Remark", "ScanSource", "Search", "files_in", "find_scan", "find_scans"),
    *("is_mask", "is_volume_file", "read_labels", "read_mask", "read_scan", "stem"),
]

MASK_SUFFIX = re.compile(r"_(seg|manual|gt|gd|mask|labels?)$", re.IGNORECASE)
_MASK_FOLDERS = ("contours", "labelstr", "labelsts")
# MS-CMRSeg's other sequences, and what lgeseg itself writes.
_NOT_LGE = re.compile(r"_(C0|T2|scar|mvo)$", re.IGNORECASE)
stem, is_volume_file = nifti.stem, nifti.is_nifti


def find_scan(path: Path, series: int | None = None, phase: int | None = None) -> ScanSource:
    """The one scan that a file or a DICOM folder holds."""
    name = path.resolve().name if path.is_dir() else stem(path)
    return ScanSource(path=path.absolute(), name=name, series=series, phase=phase)


def read_scan(
    scan: Path | ScanSource | nib.Nifti1Image, series: int | None = None, phase: int | None = None
) -> nifti.NiftiVolume:
    if isinstance(scan, ScanSource):
        return scan.read()
    if not isinstance(scan, Path):
        return nifti.read_scan(scan)
    if scan.is_dir():
        return dicom.read_series(scan, series, phase)
    if not nifti.is_nifti(scan) and scan.is_file() and is_dicom(scan):
        raise InputError(f"{scan} is one DICOM file. Give the folder of its series.")
    return nifti.read_scan(scan)


def find_scans(
    paths: Sequence[Path],
    series: int | None = None,
    phase: int | None = None,
    on_progress: OnProgress | None = None,
) -> Search:
    search = Search()
    scans: dict[Path, Path] = {}
    for source in paths:
        own = []
        for path in files_in(source):
            if path == source:
                own.append(path)
            elif nifti.is_nifti(path):
                if is_mask(path) or _NOT_LGE.search(nifti.stem(path)):
                    search.passed_over.append(Remark(path, "named as a mask, bSSFP or T2"))
                else:
                    own.append(path)
            elif path.parent not in own[-1:] and not path.name.endswith("_seg.dcm"):
                own += [path.parent] if path.name != "DICOMDIR" and is_dicom(path) else []
        if not own:
            search.undecided.append(Remark(source, "holds no LGE scan, as NIfTI or DICOM."))
        scans |= {path.parent.resolve() / path.name: path for path in own}
    search.scans = [find_scan(path, series, phase) for path in scans.values()]
    return search


def files_in(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    return list(visible_files(source)) if source.is_dir() else [source]


def is_mask(path: Path) -> bool:
    return bool(MASK_SUFFIX.search(nifti.stem(path))) or path.parent.name.lower() in _MASK_FOLDERS
