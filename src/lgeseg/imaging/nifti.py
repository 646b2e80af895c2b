"""Reads NIfTI files as volumes, and writes masks on a file's own grid."""

import gzip
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from lgeseg.imaging.volume import Spacing, Volume, as_image
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.files import write_atomically
from lgeseg.schemas.limits import grid_problem

# nibabel reports each header that it mends. Those that matter are checked below.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)

_SUFFIXES = (".nii.gz", ".nii")
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # metres, microns
_GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


@dataclass(frozen=True)
class NiftiVolume(Volume):
    header: nib.Nifti1Header
    # The file's axes that became slices, rows and columns.
    file_axes: tuple[int, ...]


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES)


def stem(path: Path) -> str:
    """The file's name without `.nii` or `.nii.gz`."""
    suffix = next((s for s in _SUFFIXES if path.name.lower().endswith(s)), "")
    return path.name[: len(path.name) - len(suffix)]


def read_scan(path: Path | nib.Nifti1Image) -> NiftiVolume:
    volume = read_volume(path)
    return replace(volume, voxels=as_image(volume.voxels, volume.name))


def read_volume(source: Path | nib.Nifti1Image) -> NiftiVolume:
    """Any 3D NIfTI file, with its voxels scaled but in their own type."""
    path = source if isinstance(source, Path) else Path(source.get_filename() or "the image")
    with _reading(path):
        image = nib.load(path, mmap=False) if isinstance(source, Path) else source
        if not isinstance(image, nib.Nifti1Image):
            raise InputError(f"{path} is not a NIfTI file.")
        # nibabel replaces a spacing of 0 by 1, so the spacing comes from the header as stored.
        stored = image.header
        if isinstance(source, Path):
            with nib.openers.ImageOpener(str(path)) as file:
                stored = type(image.header).from_fileobj(file, check=False)
        if any(length != 1 for length in image.shape[3:]):
            raise InputError(
                f"{path} has {len(image.shape)} axes, {image.shape}, like a cine. "
                "Save the one frame that you want as a 3D file."
            )
        shape = (*image.shape, 1, 1)[:3]
        spacing_mm, affine, placed = _geometry(image.header, stored["pixdim"][1:4], path)
        axes = _slices_rows_columns(shape, spacing_mm)
        spacing = cast(Spacing, tuple(float(spacing_mm[axis]) for axis in axes))
        if problem := grid_problem([shape[axis] for axis in axes], spacing):
            raise InputError(f"{path}: {problem}.")
        voxels = np.asanyarray(image.dataobj).reshape(shape).transpose(axes)
    affine = None if affine is None else affine[:, [*axes, 3]]
    return NiftiVolume(voxels, spacing, affine, placed, str(path), image.header, axes)


def write_mask(path: Path, values: NDArray[Any], scan: NiftiVolume) -> None:
    write_atomically(path, mask_bytes(values, scan))


def mask_bytes(values: NDArray[Any], scan: NiftiVolume) -> bytes:
    """Integer voxels with the scan's axes and geometry, and nothing else of its header."""
    voxels = values.transpose(np.argsort(scan.file_axes)).reshape(scan.header.get_data_shape())
    kind: Any = nib.Nifti2Image if isinstance(scan.header, nib.Nifti2Header) else nib.Nifti1Image
    image = kind(voxels, None)
    for field in _GEOMETRY_FIELDS:
        image.header[field] = scan.header[field]
    return gzip.compress(image.to_bytes(), compresslevel=1, mtime=0)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist, or may not be read.") from None
    except (ImageFileError, HeaderDataError, EOFError, OSError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is cut short, damaged or not NIfTI: {error}") from None


def _geometry(
    header: nib.Nifti1Header, pixdim: NDArray[Any], path: Path
) -> tuple[NDArray[np.float64], NDArray[np.float64] | None, bool]:
    """The spacing, the affine, and whether that affine really places the voxels; all in mm."""
    to_mm = _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) & 7, 1.0)
    spacing = np.abs(pixdim).astype(np.float64)
    if not (header["sform_code"] or header["qform_code"]):
        return spacing * to_mm, None, False
    affine = header.get_best_affine().astype(np.float64)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f"{path} has an orientation (sform or qform) that is not a 3D grid.")
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    placed = True
    if header["sform_code"] and not np.allclose(steps, spacing, rtol=0.01):
        if np.allclose(steps, 1):  # as in ACDC and EMIDEC
            placed = False
        elif np.all(np.isin(spacing, (0, 1)) | np.isclose(steps, spacing, rtol=0.01)):
            spacing = steps
        else:
            raise InputError(
                f"{path} gives two voxel sizes: {spacing.round(4).tolist()} in pixdim and "
                f"{steps.round(4).tolist()} in its sform. Correct the wrong one."
            )
    affine[:3] *= to_mm
    return spacing * to_mm, affine, placed


def _slices_rows_columns(shape: tuple[int, ...], spacing_mm: NDArray[Any]) -> tuple[int, ...]:
    """Slices lie along an axis of length one, or else a clearly coarser one, or else the last."""
    coarsest = int(np.argmax(spacing_mm))
    if 1 in shape:
        across = shape.index(1)
    else:
        across = coarsest if spacing_mm[coarsest] > 1.25 * np.median(spacing_mm) else 2
    return (across, *(axis for axis in (2, 1, 0) if axis != across))
