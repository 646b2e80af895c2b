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
    """Where a stream's own sizes are not the header's, GDCM fills memory or ends the process."""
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
    if syntax != uid.RLELossless:
        bits, *shape = _coded_as(stream)
        fits = 2 <= bits <= dataset.BitsAllocated and dataset.BitsAllocated in (8, 16)
        if not fits or (*shape, dataset.SamplesPerPixel) != (*frame.plane.shape, 1, 1):
            raise ValueError("its compressed image is not of the size that its header says")


def _coded_as(stream: bytes) -> tuple[int, ...]:
    """The bits, rows, columns and components that a JPEG, JPEG-LS or JPEG 2000 stream states."""
    if stream[:2] == b"\xff\xd8":
        offset = 2
        while offset + 10 < len(stream) and stream[offset] == 0xFF:
            if stream[offset + 1] in _START_OF_FRAME:
                return struct.unpack_from(">B2HB", stream, offset + 4)
            filler = stream[offset + 1] == 0xFF
            offset += 1 if filler else 2 + int.from_bytes(stream[offset + 2 : offset + 4])
    elif (start := stream.find(b"\xff\x4f\xff\x51")) >= 0:  # the SOC and SIZ markers
        width, height, left, top, count, depth = struct.unpack_from(">4L16xHB", stream, start + 8)
        return (depth & 0x7F) + 1, height - top, width - left, count
    raise ValueError("its compressed image is damaged")
