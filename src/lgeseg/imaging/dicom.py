"""Reads a stack of DICOM images as one volume."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import nibabel as nib
import numpy as np

from lgeseg.imaging.dicom_grid import fit_grid
from lgeseg.imaging.dicom_pixels import read_pixels
from lgeseg.imaging.dicom_series import Frame, frames_of
from lgeseg.imaging.dicom_tags import number, read_tags
from lgeseg.imaging.dicom_warnings import quietly
from lgeseg.imaging.nifti import NiftiVolume
from lgeseg.imaging.volume import as_image
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.limits import grid_problem


@dataclass(frozen=True)
class DicomVolume(NiftiVolume):
    """Its header is that of the NIfTI file that its masks are written as."""

    frames: tuple[Frame, ...]


def read_stack(images: Sequence[tuple[str, int]], name: str) -> DicomVolume:
    """`images` has each slice's file, and the index of its frame in that file."""
    with quietly():
        frames = _frames(images)
        try:
            grid = fit_grid(frames)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        shape = (len(frames), *frames[0].plane.shape)
        if problem := grid_problem(shape, grid.spacing_mm):
            raise InputError(f"{name}: {problem}.")
        voxels = np.empty(shape, np.float32)
        for own, frame, pixels in zip(voxels, frames, read_pixels(frames), strict=True):
            slope = number(frame.tags, "RescaleSlope") or 1.0
            own[:] = pixels * slope + number(frame.tags, "RescaleIntercept")
    # These are stored with the strongest signal lowest.
    inverted = [f.tags.get("PhotometricInterpretation") == "MONOCHROME1" for f in frames]
    if any(inverted):
        voxels[inverted] = voxels[inverted].max() - voxels[inverted]
    header = nib.Nifti1Header()
    header.set_data_shape(shape[::-1])
    header.set_xyzt_units("mm")
    header.set_qform(grid.affine[:, [2, 1, 0, 3]], code=1)
    header.set_sform(grid.affine[:, [2, 1, 0, 3]], code=1)
    modality = frames[0].tags.get("Modality")
    return DicomVolume(
        *(as_image(voxels, name), grid.spacing_mm, grid.affine, True, name, header, (2, 1, 0)),
        frames=tuple(frames),
        modality=None if modality == "OT" else modality,
    )


def _frames(images: Sequence[tuple[str, int]]) -> list[Frame]:
    @cache
    def in_file(path: str) -> dict[int, Frame]:
        try:
            return {frame.index: frame for frame in frames_of(path, read_tags(path))}
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None

    if changed := [path for path, index in images if index not in in_file(path)]:
        raise InputError(f"{changed[0]} has changed since it was found.")
    return [in_file(path)[index] for path, index in images]
