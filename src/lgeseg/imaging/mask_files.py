"""Reads a mask, in any format, as nested labels on its scan's grid."""

from pathlib import Path

import nibabel as nib
import numpy as np

from lgeseg.imaging import masks, nifti
from lgeseg.imaging.volume import Volume, align
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import FINDINGS, Label, Labels, MaskValues, region


class UnknownValuesError(InputError):
    """A mask's values could mean anything. Callers know best how the user can say."""


def read_mask(mask: Path | nib.Nifti1Image) -> Volume:
    """A mask's values on its own grid."""
    return nifti.read_volume(mask)


def read_labels(
    mask: Path | nib.Nifti1Image,
    scan: Volume,
    values: MaskValues | None = None,
    findings_beside: bool = True,
) -> tuple[Labels, MaskValues]:
    """The labels, and the values that say which of them the mask has.

    `NAME_scar` and `NAME_mvo` beside a `NAME_seg` are part of it, unless `findings_beside` is off.
    """
    stored = read_mask(mask)
    voxels = masks.whole_numbers(align(stored, scan), stored.name)
    values = masks.values_in(voxels, values)
    if values is None:
        raise UnknownValuesError(
            f"Nothing says which structure each value marks in {stored.name}. "
            "Say so with --values, for example: --values myo=1,lv=2,rv=3"
        )
    labels = masks.to_labels(voxels, values, stored.name)
    if findings_beside and isinstance(mask, Path) and Label.Myo in values.labelled:
        for finding, path in _findings_beside(mask).items():
            if finding.within in values.labelled:
                marked = masks.whole_numbers(align(read_mask(path), scan), str(path)) != 0
                inside = marked & region(labels, finding.lineage[-1])
                labels[inside] = np.maximum(labels[inside], finding)
                values = values.including(finding)
    return labels, values


def _findings_beside(mask: Path) -> dict[Label, Path]:
    name = nifti.stem(mask)
    if not name.lower().endswith("_seg"):
        return {}
    paths = {
        finding: mask.with_name(f"{name[:-4]}_{finding.name.lower()}{mask.name[len(name) :]}")
        for finding in FINDINGS
    }
    return {finding: path for finding, path in paths.items() if path.is_file()}
