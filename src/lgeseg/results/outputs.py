"""The files that are made for a scan, and their names."""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from lgeseg.imaging import masks, nifti
from lgeseg.imaging.dicom import DicomVolume
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.files import write_atomically
from lgeseg.schemas.labels import Labels, MaskValues


class Output(StrEnum):
    MASK = "_seg.nii.gz"
    DICOM_SEG = "_seg.dcm"
    SCAR = "_scar.nii.gz"
    REPORT = "_report.html"

    def path(self, scan: Path, out: Path) -> Path:
        return out / f"{scan_name(scan)}{self}"


def scan_name(scan: Path) -> str:
    return scan.resolve().name if scan.is_dir() else nifti.stem(scan)


def write_labels(
    source: Path, scan: nifti.NiftiVolume, labels: Labels, values: MaskValues, out: Path
) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    if isinstance(scan, DicomVolume):
        from lgeseg.imaging.dicom_seg import segmentation_bytes  # highdicom is slow to import

        content = segmentation_bytes(scan, labels, values.labelled)
        write_atomically(Output.DICOM_SEG.path(source, out), content)
    mask = Output.MASK.path(source, out)
    nifti.write_mask(mask, masks.from_labels(labels, values), scan)
    return mask


def require_no_clash(scans: Sequence[Path], out: Path) -> None:
    """Refuses scans whose outputs would overwrite each other, or one of the scans."""
    inputs = {scan.resolve() for scan in scans}
    by_name = defaultdict(list)
    problems = []
    for scan in scans:
        by_name[scan_name(scan).casefold()].append(str(scan))
        paths = (output.path(scan, out) for output in Output)
        problems += [
            f"{scan} would overwrite the input {p}." for p in paths if p.resolve() in inputs
        ]
    problems += [
        f"{' and '.join(same)} would get the same mask file. Rename them, or predict them apart."
        for same in by_name.values()
        if len(same) > 1
    ]
    if problems:
        raise InputError("\n".join(problems))
