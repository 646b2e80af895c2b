"""What the rest of lgeseg reads scans and masks through, whatever their format."""

from pathlib import Path

import nibabel as nib

from lgeseg.imaging import nifti, volume_files
from lgeseg.imaging.dicom_seg_reader import is_segmentation
from lgeseg.imaging.folders import visible_files
from lgeseg.imaging.mask_files import read_labels, read_mask
from lgeseg.imaging.search import MASK_SUFFIX, find_scan, find_scans, is_mask
from lgeseg.imaging.sources import Remark, ScanSource, Search
from lgeseg.imaging.volume import common_grid
from lgeseg.imaging.volume_files import is_volume_file, stem
from lgeseg.schemas.errors import InputError

__all__ = [
    "MASK_SUFFIX",
    "Remark",
    "ScanSource",
    "Search",
    "common_grid",
    "files_in",
    "find_scan",
    "find_scans",
    "is_mask",
    "is_segmentation",
    "is_volume_file",
    "read_labels",
    "read_mask",
    "read_scan",
    "stem",
]


def read_scan(
    scan: Path | ScanSource | nib.Nifti1Image, series: int | None = None, phase: int | None = None
) -> nifti.NiftiVolume:
    if isinstance(scan, Path):
        scan = find_scan(scan, series, phase)
    return scan.read() if isinstance(scan, ScanSource) else volume_files.read_scan(scan, phase)


def files_in(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    return list(visible_files(source)) if source.is_dir() else [source]
