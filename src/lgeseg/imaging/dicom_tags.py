"""The tags that say what a DICOM image shows and where it lies, read without its pixels."""

import io
import os
import struct
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from pydicom import Dataset, charset, datadict, uid
from pydicom.filereader import data_element_generator
from pydicom.multival import MultiValue

from lgeseg.schemas.errors import InputError
from lgeseg.schemas.limits import MAX_HEADER_BYTES

# By keyword, as DICOM writes text: several values are joined by backslashes. None is empty.
type Tags = dict[str, str]

HEAD_BYTES = 16384
_KEYWORDS = """
    SpecificCharacterSet ImageType SOPClassUID SOPInstanceUID StudyDate AcquisitionDate
    AcquisitionDateTime AcquisitionTime Modality Manufacturer SeriesDescription
    ComplexImageComponent PatientName PatientID ScanningSequence SequenceVariant SliceThickness
    InversionTime EchoNumbers SpacingBetweenSlices ProtocolName TriggerTime CardiacNumberOfImages
    EchoPulseSequence InversionRecovery StudyInstanceUID SeriesInstanceUID SeriesNumber
    AcquisitionNumber InstanceNumber ImagePositionPatient ImageOrientationPatient
    FrameOfReferenceUID TemporalPositionIdentifier SamplesPerPixel PhotometricInterpretation
    NumberOfFrames Rows Columns PixelSpacing BitsAllocated RescaleIntercept RescaleSlope
    ReferencedSegmentNumber PixelData
""".split()  # noqa: SIM905
_NAMES: dict[Any, str] = {datadict.keyword_dict[keyword]: keyword for keyword in _KEYWORDS} | {
    0x0043102F: "GEImageType",
    0x2001101C: "PhilipsPrepulseType",
    0x20051011: "PhilipsImageType",
}
_SHORTS = {"SamplesPerPixel", "Rows", "Columns", "BitsAllocated", "GEImageType"}
# What the functional groups of an enhanced file call the classic tags.
_IN_GROUPS: dict[Any, str] = _NAMES | {
    datadict.keyword_dict[theirs]: ours
    for theirs, ours in {
        "FrameType": "ImageType",
        "InversionTimes": "InversionTime",
        "NominalCardiacTriggerDelayTime": "TriggerTime",
        "EffectiveEchoTime": "EchoNumbers",
        "FrameAcquisitionDateTime": "AcquisitionDateTime",
        "TemporalPositionIndex": "TemporalPositionIdentifier",
    }.items()
}
_UNDEFINED_LENGTH = 0xFFFFFFFF


class DamagedFileError(InputError):
    """With the tags that came before the damage."""

    def __init__(self, path: str, tags: Tags) -> None:
        super().__init__(f"{path} cannot be read: it is cut short or damaged.")
        self.tags = tags


def starts_as_dicom(head: bytes) -> bool:
    """Older archives store no preamble, and begin with a tag of group 2 or 8."""
    return head[128:132] == b"DICM" or (head[:2] in (b"\2\0", b"\10\0") and head[3:4] == b"\0")


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return starts_as_dicom(file.read(132))
    except OSError:
        return False


def read_tags(path: str) -> Tags:
    """A file's top-level tags. This takes a fraction of `dcmread`'s time."""
    with open(path, "rb") as file:  # noqa: PTH123
        head, size = file.read(HEAD_BYTES), os.fstat(file.fileno()).st_size
        tags: Tags = {}
        # Most headers end within the head, and parsing is quicker in memory.
        for source in (io.BytesIO(head), file):
            source.seek(132 if head[128:132] == b"DICM" else 0)
            try:
                if _parse(source, size, tags):
                    return tags
            except Exception:  # pydicom has no one error for damage
                continue
            if source is file and tags.get("SOPClassUID") and not is_image(tags):
                return tags
    raise DamagedFileError(path, tags)


def _parse(source: BinaryIO, size: int, tags: Tags) -> bool:
    """Fills `tags`, and says whether they lead to pixels that are all there."""
    syntax = _read_meta(source, tags)
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        source, size = io.BytesIO(_inflate(source, MAX_HEADER_BYTES)), _UNDEFINED_LENGTH
    # Some writers name one encoding and use the other.
    start = source.read(6)
    source.seek(-len(start), os.SEEK_CUR)
    implicit, little = not start[4:].isalpha(), syntax != uid.ExplicitVRBigEndian
    encoding = ""
    for element in data_element_generator(
        source,
        implicit,
        little,
        defer_size=1024,
        specific_tags=_NAMES,  # type: ignore[arg-type]
    ):
        name = _NAMES[int(element.tag)]
        if name == "PixelData":
            length, start_at = element.length, element.value_tell  # type: ignore[union-attr]
            return length == _UNDEFINED_LENGTH or start_at + length <= size
        if (raw := element.value) and len(raw) == getattr(element, "length", None):
            if name in _SHORTS:
                tags[name] = str(int.from_bytes(raw[:2], "little" if little else "big"))
            elif text := _text(raw, encoding):
                tags[name] = text
                encoding = text if name == "SpecificCharacterSet" else encoding
        if name == "BitsAllocated" and has_functional_groups(tags):
            return True  # those come next, and are slow to pass
    return False


def _read_meta(source: BinaryIO, tags: Tags) -> str:
    """Leaves `source` after the file meta information, and returns the transfer syntax."""
    syntax = ""
    for element in data_element_generator(source, False, True, lambda tag, *_: tag >> 16 != 2):
        if (tag := int(element.tag)) == 0x00020002 and element.value:
            tags["SOPClassUID"] = _text(element.value, "")
        elif tag == 0x00020010:
            syntax = _text(element.value or b"", "")
    return syntax


def _inflate(source: BinaryIO, most: int) -> bytes:
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(source.read(most), most)


@lru_cache(maxsize=4096)
def _text(raw: bytes, encoding: str) -> str:
    if raw.isascii() and b"\x1b" not in raw:
        return raw.decode().strip("\0 ")
    encodings = charset.convert_encodings(encoding.split("\\"))
    return charset.decode_bytes(raw, encodings, set()).strip("\0 ")


@lru_cache(maxsize=256)
def _names_an_image(sop_class: str) -> bool:
    known = uid.UID(sop_class, pydicom.config.IGNORE)
    # A UID that was cut short, or is missing, may have been an image's.
    return "Image Storage" in known.name or not (known.type == "SOP Class" or known.is_private)


def is_image(tags: Tags) -> bool:
    return "Rows" in tags or _names_an_image(tags["SOPClassUID"])


def has_functional_groups(tags: Tags) -> bool:
    count = number(tags, "NumberOfFrames")
    return count > 1 or (count == 1 and "ImagePositionPatient" not in tags)


def number(tags: Tags, keyword: str) -> float:
    """The first value, or 0 where there is none that is a number."""
    return (numbers(tags.get(keyword, "")) or (0.0,))[0]


@lru_cache(maxsize=4096)
def numbers(text: str) -> tuple[float, ...]:
    try:
        # Writers in some locales put a comma for the decimal point.
        values = tuple(map(float, text.replace(",", ".").split("\\")))
    except ValueError:
        return ()
    return values if all(abs(value) < 1e15 for value in values) else ()


def read_dataset(path: str, tags: Tags, pixels: bool = True) -> Dataset:
    """The whole file, unless it is far larger than its tags say."""
    frames = max(1, int(number(tags, "NumberOfFrames")))
    frame_bits = number(tags, "Rows") * number(tags, "Columns") * number(tags, "BitsAllocated")
    most = int(frames * frame_bits / 4) + MAX_HEADER_BYTES
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            size = os.fstat(file.fileno()).st_size
            file.seek(132 if file.read(132)[128:] == b"DICM" else 0)
            if _read_meta(file, {}) == uid.DeflatedExplicitVRLittleEndian:
                size = len(_inflate(file, min(most, 2**30) + 1))
            if size <= min(most, 2**30):
                file.seek(0)
                dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
                if "TransferSyntaxUID" not in dataset.file_meta:
                    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
                return dataset
    except Exception:
        raise DamagedFileError(path, tags) from None
    raise InputError(f"{path} is far larger than its header says, or over 1 GiB.")


def frame_tags(path: str, tags: Tags) -> list[Tags]:
    """For each frame of a file, its tags as a classic image would have them."""
    if not has_functional_groups(tags):
        return [tags]
    dataset = read_dataset(path, tags, pixels=False)
    try:
        shared = tags | _flattened(dataset.get("SharedFunctionalGroupsSequence") or [])
        groups = dataset.get("PerFrameFunctionalGroupsSequence") or []
        frames = [shared | _flattened([own]) for own in groups]
    except (EOFError, OSError, ValueError, TypeError, NotImplementedError, struct.error):
        raise DamagedFileError(path, tags) from None
    if frames and len(frames) != number(tags, "NumberOfFrames"):
        raise DamagedFileError(path, tags)
    return frames


def _flattened(groups: list[Dataset]) -> Tags:
    tags = {}
    for group in groups:
        for tag in list(group.keys()):
            if not tag.is_private and group[tag].VR == "SQ" and group[tag].value:
                item = group[tag].value[0]
                for own in list(item.keys()):
                    if (name := _IN_GROUPS.get(int(own))) and not item[own].is_empty:
                        value = item[own].value
                        values = value if isinstance(value, MultiValue | list) else [value]
                        tags[name] = "\\".join(map(str, values))
    return tags
