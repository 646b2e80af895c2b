"""Decodes the pixels of DICOM frames, having checked that they are what their header says."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray
from pydicom import Dataset, encaps, uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_modality_lut
from pydicom.pixels.utils import get_expected_length, pixel_array

from lgeseg.imaging.dicom_series import Frame
from lgeseg.imaging.dicom_tags import number, read_dataset
from lgeseg.schemas.errors import InputError

# JPEG's start-of-frame markers, with that of JPEG-LS.
_START_OF_FRAME = (0xC0, 0xC1, 0xC2, 0xC3, 0xF7)


def read_pixels(frames: Sequence[Frame]) -> Iterator[NDArray[Any]]:
    """Each frame's stored values."""
    for path, group in itertools.groupby(frames, lambda frame: frame.path):
        own = list(group)
        if own[0].tags.get("PhotometricInterpretation", "MONO")[:4] != "MONO":
            raise InputError(f"{path} holds colour images, not grey slices.")
        dataset = read_dataset(path, own[0].tags)
        with decoding(path):
            for frame in own:
                check_pixels(dataset, frame)
                pixels = pixel_array(dataset, index=frame.index)
                if pixels.shape != frame.plane.shape:
                    raise ValueError("its pixels are not one grey slice")
                lookup = dataset.get("ModalityLUTSequence")
                yield apply_modality_lut(pixels, dataset) if lookup else pixels


@contextmanager
def decoding(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each decoder has errors of its own
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{path} cannot be read: {cause}.") from None


def check_pixels(dataset: Dataset, frame: Frame) -> None:
    """A decoder trusts the sizes in its own stream, and would allocate whatever they ask for."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if "PixelData" not in dataset:
        raise ValueError("it is cut short")
    if not syntax.is_compressed:
        if len(dataset.PixelData) > 1.01 * get_expected_length(dataset) + 256:
            raise ValueError("it has more pixels than its header says")
        return
    if syntax not in uid.AllTransferSyntaxes or not get_decoder(syntax).is_available:
        raise ValueError(f"there is no decoder for {syntax.name}. Export it uncompressed")
    count = max(1, int(number(frame.tags, "NumberOfFrames")))
    stream = encaps.get_frame(dataset.PixelData, frame.index, number_of_frames=count)
    if syntax != uid.RLELossless and _coded_shape(stream) != frame.plane.shape:
        raise ValueError("its compressed image is damaged, or not of the size that its header says")


def _coded_shape(stream: bytes) -> tuple[int, ...] | None:
    if stream[:2] != b"\xff\xd8":
        start = stream.find(b"\xff\x4f\xff\x51")  # JPEG 2000's SOC and SIZ markers
        width, height, left, top = struct.unpack_from(">4L", stream, start + 8)
        return (height - top, width - left) if start >= 0 else None
    offset = 2
    while offset + 9 < len(stream) and stream[offset] == 0xFF:
        if stream[offset + 1] in _START_OF_FRAME:
            return struct.unpack_from(">2H", stream, offset + 5)
        filler = stream[offset + 1] == 0xFF
        offset += 1 if filler else 2 + int.from_bytes(stream[offset + 2 : offset + 4])
    return None
