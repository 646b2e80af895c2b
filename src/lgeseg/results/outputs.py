"""The files that belong to one result, and what lgeseg writes in them."""

from collections.abc import Collection
from enum import StrEnum
from pathlib import Path

import numpy as np

from lgeseg.imaging import masks, nifti
from lgeseg.imaging.dicom import DicomVolume
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import Label, Labels, MaskValues, region
from lgeseg.schemas.measures import Measures


class Output(StrEnum):
    MASK = "_seg.nii.gz"
    SCAR = "_scar.nii.gz"
    MVO = "_mvo.nii.gz"
    # Remote muscle, which a person draws.
    REMOTE = "_remote.nii.gz"
    DICOM_SEG = "_seg.dcm"
    DICOM_SR = "_sr.dcm"
    REPORT = "_report.html"

    def path(self, folder: Path, name: str) -> Path:
        return folder / f"{name}{self}"


FINDING_FILES = {Label.Scar: Output.SCAR, Label.MVO: Output.MVO}
MASKS = (Output.MASK, *FINDING_FILES.values())
# None stands for a file that the result does not have.
type Contents = dict[Output, bytes | None]


def structure_file(scan: nifti.NiftiVolume, labels: Labels, values: MaskValues) -> Contents:
    return {Output.MASK: nifti.mask_bytes(masks.from_labels(labels, values), scan)}


def finding_files(scan: nifti.NiftiVolume, labels: Labels, labelled: Collection[Label]) -> Contents:
    """An empty file says that there is none, so a finding that is not known has no file."""
    return {
        output: nifti.mask_bytes(region(labels, finding).view(np.uint8), scan)
        if finding in labelled
        else None
        for finding, output in FINDING_FILES.items()
    }


def dicom_files(
    scan: nifti.NiftiVolume,
    labels: Labels,
    labelled: Collection[Label],
    measures: Measures,
    corrected: bool = False,
) -> Contents:
    """What cannot be made is left out, and `measures.notes` says why."""
    contents: Contents = dict.fromkeys((Output.DICOM_SEG, Output.DICOM_SR))
    if not isinstance(scan, DicomVolume):
        return contents
    from lgeseg.imaging.dicom_seg import segmentation_bytes  # highdicom is slow to import
    from lgeseg.imaging.dicom_sr import report_bytes

    try:
        contents[Output.DICOM_SEG] = seg = segmentation_bytes(scan, labels, labelled, corrected)
        contents[Output.DICOM_SR] = report_bytes(scan, measures, seg)
    except Exception as error:  # whatever a library makes of odd tags, the mask must not be lost
        missing = "report" if contents[Output.DICOM_SEG] else "SEG"
        measures.notes.append(f"no DICOM {missing}: {_reason(error, scan)}")
    return contents


def _reason(error: Exception, scan: DicomVolume) -> str:
    """Notes reach the table and the pages, which must hold no patient's tag or folder."""
    if isinstance(error, InputError):
        return str(error).replace(scan.name, "the scan").rstrip(".")
    return f"the images' tags were refused ({type(error).__name__})"
