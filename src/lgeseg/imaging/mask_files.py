"""Reads a mask, in any format, as nested labels on its scan's grid."""

import itertools
from pathlib import Path

import nibabel as nib
import numpy as np

from lgeseg.imaging import masks, nifti, volume_files
from lgeseg.imaging.dicom_seg_reader import read_segmentation
from lgeseg.imaging.dicom_tags import is_dicom
from lgeseg.imaging.named_masks import Mask, flatten
from lgeseg.imaging.volume import Volume, align
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import FINDINGS, Label, Labels, MaskValues, region


class UnknownValuesError(InputError):
    """A mask's values could mean anything. Callers know best how the user can say."""


def read_mask(mask: Path | nib.Nifti1Image, scan: Volume | None = None) -> Mask:
    """A mask's values on its own grid. Its scan, if known, says which phase of it is meant."""
    if isinstance(mask, Path) and not volume_files.is_volume_file(mask) and is_dicom(mask):
        return read_segmentation(mask, scan.spacing_mm[0] if scan and scan.placed else None)
    image, fields = volume_files.as_nifti(mask)
    if "Segment0_Name" in fields:
        return _from_slicer(image, fields)
    volume = nifti.read_volume(image, scan.phase if scan else None)
    return Mask.on(volume, volume.voxels, {})


def _from_slicer(image: Path | nib.Nifti1Image, fields: dict[str, str]) -> Mask:
    """3D Slicer's .seg.nrrd names its segments, and puts those that overlap in further layers."""
    layers = nifti.read_phases(image, lambda count: range(1, count + 1))
    segments = []
    try:
        for n in itertools.takewhile(lambda n: f"Segment{n}_Name" in fields, itertools.count()):
            # Older files give each segment a layer, and say neither this nor its value.
            layer = layers[int(fields.get(f"Segment{n}_Layer", n))].voxels
            segments.append(
                (fields[f"Segment{n}_Name"], layer, int(fields.get(f"Segment{n}_LabelValue", 1)))
            )
    except (IndexError, ValueError):
        raise InputError(f"{layers[0].name} describes a segment that it does not hold.") from None
    if len(layers) == 1:
        return Mask.on(layers[0], layers[0].voxels, {value: name for name, _, value in segments})
    distinct = len({value for *_, value in segments}) == len(segments)
    regions = [
        (value if distinct else place, name, layer == value)
        for place, (name, layer, value) in enumerate(segments, 1)
    ]
    return Mask.on(layers[0], flatten(regions), {value: name for value, name, _ in regions})


def read_labels(
    mask: Path | nib.Nifti1Image,
    scan: Volume,
    values: MaskValues | None = None,
    findings_beside: bool = True,
) -> tuple[Labels, MaskValues]:
    """The labels, and the values that say which of them the mask has.

    A file's own names for its segments outrank `values`, which may be meant for other files.
    `NAME_scar` and `NAME_mvo` beside a `NAME_seg` are part of it, unless `findings_beside` is off.
    """
    stored = read_mask(mask, scan)
    voxels = masks.whole_numbers(align(stored, scan), stored.name)
    values = stored.values or masks.values_in(voxels, values)
    if values is None:
        names = ", ".join(f"{value} {name!r}" for value, name in stored.names.items())
        raise UnknownValuesError(
            f"Nothing says which structure each value marks in {stored.name}. "
            + (f"Its segments are: {names}. " if names else "")
            + "Say so with --values, for example: --values myo=1,lv=2,rv=3"
        )
    labels = masks.to_labels(voxels, values, stored.name)
    if findings_beside and isinstance(mask, Path) and Label.Myo in values.labelled:
        for finding, path in _findings_beside(mask).items():
            if finding.within in values.labelled:
                marked = masks.whole_numbers(align(read_mask(path, scan), scan), str(path)) != 0
                inside = marked & region(labels, finding.lineage[-1])
                labels[inside] = np.maximum(labels[inside], finding)
                values = values.including(finding)
    return labels, values


def _findings_beside(mask: Path) -> dict[Label, Path]:
    name = volume_files.stem(mask)
    if not name.lower().endswith("_seg"):
        return {}
    paths = {
        finding: mask.with_name(f"{name[:-4]}_{finding.name.lower()}{mask.name[len(name) :]}")
        for finding in FINDINGS
    }
    return {finding: path for finding, path in paths.items() if path.is_file()}
