"""Reads NIfTI files as volumes, and writes masks on a file's own grid."""

import gzip
import logging
import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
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
from lgeseg.schemas.limits import MAX_HEADER_BYTES, MAX_VOXELS, MIN_SIDE_PX, grid_problem

# nibabel reports each header that it mends. Those that matter are checked below.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)

# Some writers pad a file.
_SLACK = 2**20
_DAMAGE = (ImageFileError, HeaderDataError, zlib.error)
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


def read_scan(source: Path | nib.Nifti1Image, phase: int | None = None) -> NiftiVolume:
    volume = read_volume(source, phase)
    if problem := grid_problem(volume.voxels.shape, volume.spacing_mm):
        raise InputError(f"{volume.name}: {problem}.")
    return replace(volume, voxels=as_image(volume.voxels, volume.name))


def read_volume(source: Path | nib.Nifti1Image, phase: int | None = None) -> NiftiVolume:
    """A 3D file, or one phase of a 4D one, with its voxels scaled but in their own type."""
    return read_phases(source, lambda count: [_chosen(phase, count, source)])[0]


def read_phases(
    source: Path | nib.Nifti1Image, choose: Callable[[int], Iterable[int]]
) -> list[NiftiVolume]:
    """`choose` is told how many volumes there are, and says which are wanted, counting from 1."""
    path = _path(source)
    with _reading(path), ExitStack() as files:
        if isinstance(source, Path):
            file = files.enter_context(_open(path))
            kind, header, pixdim = _read_header(file, path)
        elif isinstance(source, nib.Nifti1Image):
            header, pixdim = source.header.copy(), source.header["pixdim"]
        else:
            raise InputError(f"{path} is not a NIfTI image.")
        stored_shape = header.get_data_shape()
        shape, count = (*stored_shape, 1, 1)[:3], math.prod(stored_shape[3:])
        spacing_mm, affine, placed = _geometry(header, pixdim[1:4], path)
        axes = _slices_rows_columns(shape, spacing_mm)
        affine = None if affine is None else affine[:, [*axes, 3]]
        spacing = cast(Spacing, tuple(float(spacing_mm[axis]) for axis in axes))
        if placed and affine is not None:
            spacing = (spacing[0] * _upright_share(affine), *spacing[1:])
        require_within_limits([shape[axis] for axis in axes], spacing, count, path)
        phases = list(choose(count))
        image = _read_image(file, kind, header, path) if isinstance(source, Path) else source
        voxels = np.asanyarray(image.dataobj).reshape((*shape, count), order="F")
    if count > 1:
        header["dim"][[0, 4, 5, 6, 7]] = 3, 1, 1, 1, 1
    return [
        NiftiVolume(
            *(
                voxels[..., phase - 1].transpose(axes),
                spacing,
                affine,
                placed,
                str(path),
                header,
                axes,
            ),
            phase=phase if count > 1 else None,
        )
        for phase in phases
    ]


def require_within_limits(shape: list[int], spacing_mm: Spacing, count: int, path: Path) -> None:
    """For `count` volumes. A mask that was cropped may be narrower than any scan."""
    padded = [shape[0], *(max(side, MIN_SIDE_PX) if side > 0 else side for side in shape[1:])]
    if problem := grid_problem(padded, spacing_mm):
        raise InputError(f"{path}: {problem}.")
    if not 0 < math.prod(shape) * count <= MAX_VOXELS:
        raise InputError(f"{path} has {count} volumes, but may have {MAX_VOXELS:,} voxels in all.")


def _path(source: Path | nib.Nifti1Image) -> Path:
    return source if isinstance(source, Path) else Path(source.get_filename() or "the image")


def _chosen(phase: int | None, count: int, source: Path | nib.Nifti1Image) -> int:
    if count == 1:
        return 1
    if phase is None or not 1 <= phase <= count:
        raise InputError(
            f"{_path(source)} holds {count} volumes, like a cine or two passes. "
            f"Choose one, from --phase 1 to --phase {count}."
        )
    return phase


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _read_header(file: Any, path: Path) -> tuple[Any, nib.Nifti1Header, NDArray[Any]]:
    """The image's class, its header and `pixdim` as stored: nibabel replaces a 0 there by 1."""
    block = file.read(nib.Nifti2Header.sizeof_hdr)
    for kind in (nib.Nifti1Image, nib.Nifti2Image):
        header_kind: Any = kind.header_class
        if header_kind.may_contain_header(block):
            own = block[: header_kind.sizeof_hdr]
            return kind, header_kind(own), header_kind(own, check=False)["pixdim"]
    raise InputError(f"{path} is cut short, damaged or not NIfTI.")


def _read_image(file: Any, kind: Any, header: nib.Nifti1Header, path: Path) -> Any:
    """Reads to the end, where gzip's checksum is, but no further than the header allows."""
    offset = header.get_data_offset()
    size = offset + math.prod(header.get_data_shape()) * header.get_data_dtype().itemsize
    file.seek(0)
    if offset > MAX_HEADER_BYTES or len(content := file.read(size + _SLACK + 1)) > size + _SLACK:
        raise InputError(f"{path} is far larger than its header says.")
    return kind.from_bytes(content)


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
    except (FileNotFoundError, PermissionError):
        raise InputError(f"{path} does not exist, or may not be read.") from None
    except (*_DAMAGE, EOFError, OSError, OverflowError, ValueError) as error:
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
    placed, share = True, _upright_share(affine)
    if header["sform_code"] and not np.allclose(steps, spacing, rtol=0.01):
        if np.allclose(steps, 1):  # as in ACDC and EMIDEC
            placed = False
        elif np.all(np.isin(spacing, (0, 1)) | np.isclose(steps, spacing, rtol=0.01)) or np.isclose(
            np.prod(spacing), np.prod(steps) * share, rtol=0.01
        ) & (share < 0.99):
            spacing = steps
        else:
            raise InputError(
                f"{path} gives two voxel sizes: {spacing.round(4).tolist()} in pixdim and "
                f"{steps.round(4).tolist()} in its sform. Correct the wrong one."
            )
    affine[:3] *= to_mm
    return spacing * to_mm, affine, placed


def _upright_share(affine: NDArray[np.float64]) -> float:
    """A sheared voxel is smaller than its edges make it: its slices lie closer than they step."""
    share = abs(np.linalg.det(affine[:3, :3])) / np.linalg.norm(affine[:3, :3], axis=0).prod()
    return float(share) if share < 0.9999 else 1.0


def _slices_rows_columns(shape: tuple[int, ...], spacing_mm: NDArray[Any]) -> tuple[int, ...]:
    """Slices lie along an axis of length one, or else a clearly coarser one, or else the last."""
    coarsest = int(np.argmax(spacing_mm))
    if 1 in shape:
        across = shape.index(1)
    else:
        across = coarsest if spacing_mm[coarsest] > 1.25 * np.median(spacing_mm) else 2
    return (across, *(axis for axis in (2, 1, 0) if axis != across))
