"""Reads NRRD and MetaImage files, through SimpleITK, as NIfTI images in memory."""

import math
import re
import zlib
from pathlib import Path

import nibabel as nib
import numpy as np

from lgeseg.imaging.volume import LPS_TO_RAS
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.limits import MAX_VOXELS

_MOST_VOXEL_BYTES = 8
_CHUNK = 2**20
_PACKED = re.compile(rb"^(encoding: *gz|CompressedData *= *T)", re.MULTILINE | re.IGNORECASE)
_DATA_FILE = re.compile(rb"^(?:data ?file:|ElementDataFile *=) *(.*?)\r?\n", re.MULTILINE)
_BLANK_LINE = re.compile(rb"\n\r?\n")


def read_image(path: Path) -> tuple[nib.Nifti1Image, dict[str, str]]:
    """The image, with any layers or phases on its fourth axis, and its header's fields."""
    import SimpleITK  # slow to import

    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    is_nrrd = path.suffix.lower() in (".nrrd", ".nhdr")
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
    try:
        reader.SetFileName(str(path).encode().decode())  # it aborts on a name that is not text
        reader.ReadImageInformation()
        size, layers = reader.GetSize(), reader.GetNumberOfComponents()
        if len(size) not in (3, 4) or math.prod(size) * layers > MAX_VOXELS:
            raise InputError(
                f"{path}: its size is {' x '.join(map(str, size))}, but a file has three or four "
                f"axes and at most {MAX_VOXELS:,} voxels."
            )
        _check_packing(path, is_nrrd, math.prod(size) * layers * _MOST_VOXEL_BYTES)
        array = SimpleITK.GetArrayFromImage(reader.Execute())
    except (OSError, RuntimeError, UnicodeError, zlib.error):
        kind = "NRRD" if is_nrrd else "MetaImage"
        raise InputError(f"{path} is cut short, damaged or not {kind}.") from None
    voxels = np.moveaxis(array.T, 0, -1) if layers > 1 else array.T
    direction = np.reshape(reader.GetDirection(), (len(size), -1))[:3, :3]
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = direction * reader.GetSpacing()[:3], reader.GetOrigin()[:3]
    image = nib.Nifti1Image(voxels, None, dtype=voxels.dtype)
    image.set_qform(LPS_TO_RAS @ affine, code=1)
    image.set_sform(LPS_TO_RAS @ affine, code=1)
    image.header.set_xyzt_units("mm")
    image.file_map["image"].filename = str(path)
    return image, {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def _check_packing(path: Path, is_nrrd: bool, most_bytes: int) -> None:
    """ITK ignores a compressed stream's checksum, and returns whatever a damaged one gave."""
    with path.open("rb") as file:
        head = file.read(_CHUNK)
    end = (_BLANK_LINE if is_nrrd else _DATA_FILE).search(head)
    start = end.end() if end else len(head)
    if not _PACKED.search(head[:start]):
        return
    if (named := _DATA_FILE.search(head[:start])) and named[1].upper() != b"LOCAL":
        data, start = path.parent / named[1].decode(), 0
    else:
        data = path
    stream, room = zlib.decompressobj(zlib.MAX_WBITS | 32), most_bytes
    with data.open("rb") as file:
        file.seek(start)
        while not stream.eof and room >= 0:
            packed = stream.unconsumed_tail or file.read(_CHUNK)
            unpacked = stream.decompress(packed, _CHUNK)
            if not (packed or unpacked):
                raise zlib.error("cut short")
            room -= len(unpacked)
        if room < 0 or len(stream.unused_data + file.read(_CHUNK)) >= _CHUNK:
            raise InputError(f"{path} is far larger than its header says.")
