"""Reads a folder of single-frame DICOM images as one volume."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.errors import InvalidDicomError
from pydicom.misc import is_dicom
from pydicom.pixels.processing import apply_modality_lut

from lgeseg.imaging.folders import visible_files
from lgeseg.imaging.nifti import NiftiVolume
from lgeseg.imaging.volume import as_image
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.limits import grid_problem

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SAME_PLACE_MM = 0.05
# How far a slice may lie from its place in an even stack, as a share of the spacing.
_UNEVEN = 0.1


@dataclass(frozen=True)
class DicomVolume(NiftiVolume):
    """Its header is that of the NIfTI file that its masks are written as."""

    images: tuple[Dataset, ...]


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom warns about values that break the standard, and quotes them: names and UIDs too."""
    logger = logging.getLogger("pydicom")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.disabled = was_disabled


def read_series(folder: Path, series: int | None = None, phase: int | None = None) -> DicomVolume:
    """`series` and `phase` count from 1, as the error that asks for them lists them."""
    with quietly():
        try:
            images = _one_phase(_one_series(_images(folder), folder, series), folder, phase)
            affine, spacing_mm = _geometry(images, folder)
            shape = (len(images), images[0].Rows, images[0].Columns)
            if problem := grid_problem(shape, spacing_mm):
                raise InputError(f"{folder}: {problem}.")
            slices = [apply_modality_lut(image.pixel_array, image) for image in images]
        except InputError:
            raise
        except (
            InvalidDicomError,
            AttributeError,
            EOFError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{folder} holds DICOM images that cannot be read: {cause}") from None
    if slices[0].shape != shape[1:]:
        raise InputError(f"{folder} holds colour or multi-frame images, not grey slices.")
    header = nib.Nifti1Header()
    header.set_data_shape(shape[::-1])
    header.set_xyzt_units("mm")
    header.set_qform(affine[:, [2, 1, 0, 3]], code=1)
    header.set_sform(affine[:, [2, 1, 0, 3]], code=1)
    voxels = as_image(np.stack(slices), str(folder))
    return DicomVolume(
        voxels, spacing_mm, affine, True, str(folder), header, (2, 1, 0), tuple(images)
    )


def _images(folder: Path) -> list[Dataset]:
    files = [path for path in visible_files(folder) if path.parent == folder and is_dicom(path)]
    datasets = [pydicom.dcmread(path, defer_size="16 KB") for path in files]
    images = [d for d in datasets if "ImagePositionPatient" in d and d.get("Modality") != "SEG"]
    if not images:
        raise InputError(
            f"{folder} holds no single-frame DICOM image. Convert multi-frame files to NIfTI."
        )
    # A copy of a file is not another image.
    return list({(d.SOPInstanceUID, tuple(d.ImagePositionPatient)): d for d in images}.values())


def _one_series(images: list[Dataset], folder: Path, choice: int | None) -> list[Dataset]:
    by_uid = defaultdict(list)
    for image in sorted(images, key=lambda d: (d.get("SeriesNumber") or 0, d.SeriesInstanceUID)):
        by_uid[image.SeriesInstanceUID].append(image)
    options = [
        (f"{own[0].get('SeriesDescription') or 'no description'}, {len(own)} images", own)
        for own in by_uid.values()
    ]
    return _choose(options, choice, "series", folder)


def _one_phase(images: list[Dataset], folder: Path, choice: int | None) -> list[Dataset]:
    """Trigger times differ from slice to slice, so a phase is a rank among one place's images."""
    normal = np.cross(*_directions(images, folder))
    places: list[list[Dataset]] = []
    last_mm = -np.inf
    for depth_mm, index in sorted((normal @ _position(d), i) for i, d in enumerate(images)):
        if depth_mm - last_mm > _SAME_PLACE_MM:
            places.append([])
        places[-1].append(images[index])
        last_mm = depth_mm
    if len({len(place) for place in places}) > 1:
        raise InputError(
            f"{folder} is missing images: its slices have different numbers of phases."
        )
    for place in places:
        place.sort(
            key=lambda d: (_kind(d), d.get("TriggerTime") or 0, d.get("InstanceNumber") or 0)
        )
    options = [
        (f"{_kind(own[0])}, at {own[0].get('TriggerTime') or 0:g} ms", list(own))
        for own in zip(*places, strict=True)
    ]
    return _choose(options, choice, "phase", folder)


def _choose(
    options: list[tuple[str, list[Dataset]]], choice: int | None, kind: str, folder: Path
) -> list[Dataset]:
    if choice is None and len(options) == 1:
        choice = 1
    if choice is None or not 1 <= choice <= len(options):
        listed = [f"  --{kind} {number}: {text}" for number, (text, _) in enumerate(options, 1)]
        raise InputError("\n".join([f"Choose a {kind} of {folder}:", *listed]))
    return options[choice - 1][1]


def _geometry(
    images: list[Dataset], folder: Path
) -> tuple[NDArray[np.float64], tuple[float, float, float]]:
    """The affine from (slice, row, column) to RAS+, and the spacing in that order."""
    first = images[0]
    along_row, down_column = _directions(images, folder)
    normal = np.cross(along_row, down_column)
    positions = np.array([_position(image) for image in images])
    stated_mm = abs(float(first.get("SpacingBetweenSlices") or 0))
    if len(images) == 1:
        step = normal * (stated_mm or float(first.SliceThickness))
    else:
        step = (positions[-1] - positions[0]) / (len(images) - 1)
    slice_mm = float(normal @ step)
    even = positions[0] + np.arange(len(images))[:, None] * normal * slice_mm
    if np.abs(positions - even).max() > _UNEVEN * slice_mm or slice_mm > 1.5 * (
        stated_mm or np.inf
    ):
        gaps = ", ".join(f"{mm:.1f}" for mm in np.diff(positions @ normal))
        raise InputError(
            f"{folder} is missing a slice, or is not an even stack. Its gaps are {gaps} mm."
        )
    row_mm, column_mm = map(float, first.PixelSpacing)
    affine = np.eye(4)
    affine[:3] = np.stack([step, down_column * row_mm, along_row * column_mm, positions[0]], axis=1)
    return _LPS_TO_RAS @ affine, (slice_mm, row_mm, column_mm)


def _directions(images: list[Dataset], folder: Path) -> NDArray[np.float64]:
    grids = np.array(
        [[*d.ImageOrientationPatient, *d.PixelSpacing, d.Rows, d.Columns] for d in images], float
    )
    if np.ptp(grids, axis=0).max() > 1e-3:
        raise InputError(f"{folder} is not one stack: its images differ in orientation or size.")
    return np.asarray(grids[0, :6].reshape(2, 3))


def _position(image: Dataset) -> NDArray[np.float64]:
    return np.array(image.ImagePositionPatient, float)


def _kind(image: Dataset) -> str:
    """Such as M or PSIR: magnitude and phase-sensitive images can share a series."""
    return "/".join(image.get("ImageType", ())[2:]) or "image"
