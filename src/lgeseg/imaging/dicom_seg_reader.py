"""Reads a DICOM Segmentation, whose frames may leave out empty slices, as a mask."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels.utils import pixel_array

from lgeseg.imaging import masks
from lgeseg.imaging.dicom_grid import place_on_grid
from lgeseg.imaging.dicom_pixels import check_pixels, decoding
from lgeseg.imaging.dicom_series import Frame, frames_of
from lgeseg.imaging.dicom_tags import is_dicom, number, read_dataset, read_tags
from lgeseg.imaging.dicom_warnings import quietly
from lgeseg.imaging.named_masks import Mask, flatten
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import TABLE, Region
from lgeseg.schemas.limits import MAX_SLICES, MAX_VOXELS

_CODES = {traits.dicom_code[:2]: label.name for label, traits in TABLE.items()}
_OFF_SLICE = 0.2


def is_segmentation(path: Path) -> bool:
    try:
        with quietly():
            return is_dicom(path) and read_tags(str(path)).get("Modality") == "SEG"
    except InputError:
        return False


def source_instances(path: Path) -> set[str]:
    """The UIDs of the images that it was drawn on."""
    with quietly():
        dataset = read_dataset(str(path), read_tags(str(path)), pixels=False)
        with decoding(str(path)):
            uids = (e.value for e in dataset.iterall() if e.keyword == "ReferencedSOPInstanceUID")
            return set(map(str, filter(None, uids)))


def read_segmentation(path: Path, slice_mm: float | None = None) -> Mask:
    """A voxel's value is its segment's number. `slice_mm` is that of the scan, if it is known."""
    with quietly():
        tags = read_tags(str(path))
        if tags.get("Modality") != "SEG":
            raise InputError(f"{path} is DICOM, but not a segmentation (SEG).")
        frames = frames_of(str(path), tags)
        if not frames or len(frames) != number(tags, "NumberOfFrames"):
            raise InputError(f"{path} does not say where its frames lie.")
        if not all(frame.plane.matches(frames[0].plane) for frame in frames):
            raise InputError(f"{path} is not one stack: its frames differ in orientation.")
        slices, slice_mm = _slices(frames, slice_mm)
        grid, off_mm = place_on_grid(frames, slices, slice_mm)
        shape = (max(slices) + 1, *frames[0].plane.shape)
        if off_mm > _OFF_SLICE * slice_mm:
            raise InputError(f"{path} has frames between the slices, {slice_mm:.4g} mm apart.")
        most = max(shape[0], len(frames) / 8) * math.prod(shape[1:])
        if shape[0] > MAX_SLICES or most > MAX_VOXELS:
            raise InputError(f"{path} has over {MAX_SLICES} slices or {MAX_VOXELS:,} voxels.")
        dataset = read_dataset(str(path), tags)
        with decoding(str(path)):
            names = {int(own.SegmentNumber): _name(own) for own in dataset.SegmentSequence}
            for frame in frames:
                check_pixels(dataset, frame)
            pixels = pixel_array(dataset).reshape(len(frames), *shape[1:])
            if dataset.SegmentationType == "LABELMAP":
                voxels = np.zeros(shape, pixels.dtype)
                voxels[slices] = pixels
            else:
                least = max(1, dataset.get("MaximumFractionalValue", 1) / 2)
                regions: dict[int, Region] = defaultdict(lambda: np.zeros(shape, bool))
                for frame, index, own in zip(frames, slices, pixels, strict=True):
                    regions[int(frame.tags["ReferencedSegmentNumber"])][index] |= own >= least
                voxels = flatten([(n, names[n], region) for n, region in regions.items()])
    return Mask(voxels, grid.spacing_mm, grid.affine, True, str(path), names=names)


def _slices(frames: list[Frame], slice_mm: float | None) -> tuple[list[int], float]:
    depths = np.array([frame.position for frame in frames]) @ frames[0].plane.normal
    depths -= depths.min()
    gaps = [mm for mm in np.diff(np.sort(depths)).tolist() if mm > 0.05]
    if not slice_mm:
        stated_mm = abs(number(frames[0].tags, "SpacingBetweenSlices"))
        # Some writers state the slices' thickness for their spacing.
        fits = stated_mm and all(abs(math.remainder(mm / stated_mm, 1)) < 0.05 for mm in gaps)
        thickness_mm = number(frames[0].tags, "SliceThickness") or 1.0
        slice_mm = stated_mm if fits else min(gaps, default=thickness_mm)
    return np.rint(depths / slice_mm).astype(int).tolist(), slice_mm


def _name(segment: Dataset) -> str:
    """Editors give every new segment one code, so its label says more, if it says anything."""
    label = str(segment.get("SegmentLabel") or "")
    code = (segment.get("SegmentedPropertyTypeCodeSequence") or [Dataset()])[0]
    coded = _CODES.get((code.get("CodeValue"), code.get("CodingSchemeDesignator")))
    return label if masks.named_field(label) else coded or label
