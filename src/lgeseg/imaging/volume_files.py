"""The formats that hold a volume in one file: NIfTI, NRRD and MetaImage."""

import re
from pathlib import Path

import nibabel as nib

from lgeseg.imaging import itk, nifti

# These two are headers, with their voxels in another file.
_DETACHED = (".nhdr", ".mhd")
_ITK = (".nrrd", ".mha", *_DETACHED)
SUFFIXES = (".nii.gz", ".nii", *_ITK)
_ENDING = re.compile(f"(\\.seg)?({'|'.join(map(re.escape, (*SUFFIXES, '.dcm')))})$", re.IGNORECASE)


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def is_detached(path: Path) -> bool:
    return path.name.lower().endswith(_DETACHED)


def stem(path: Path) -> str:
    """The file's name without an ending such as `.nii.gz` or `.seg.nrrd`."""
    return _ENDING.sub("", path.name)


def as_nifti(source: Path | nib.Nifti1Image) -> tuple[Path | nib.Nifti1Image, dict[str, str]]:
    """What `nifti` can read, and the fields of a header in another format."""
    if isinstance(source, Path) and source.name.lower().endswith(_ITK):
        return itk.read_image(source)
    return source, {}


def read_scan(source: Path | nib.Nifti1Image, phase: int | None = None) -> nifti.NiftiVolume:
    return nifti.read_scan(as_nifti(source)[0], phase)
