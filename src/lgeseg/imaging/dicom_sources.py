"""What a SEG or a report takes from the images that it is about, mended where it must be."""

import copy
import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import highdicom as hd
from pydicom import Dataset, config
from pydicom.dataelem import DataElement
from pydicom.uid import MRImageStorage
from pydicom.valuerep import DA, DS, TM

from lgeseg.imaging.dicom import DicomVolume
from lgeseg.imaging.dicom_grid import usual_plane
from lgeseg.imaging.dicom_series import Frame
from lgeseg.imaging.dicom_tags import number, read_dataset
from lgeseg.imaging.dicom_warnings import quietly
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.version import VERSION

_NEEDED = ("StudyInstanceUID", "FrameOfReferenceUID")
_REFERRED_BY = ("SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
# These must be there, if only empty. Anonymisers remove them, or write values such as 00000000.
_REQUIRED = """
    PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime
    ReferringPhysicianName
""".split()  # noqa: SIM905
_OPTIONAL = """
    IssuerOfPatientID PatientAge PatientSize PatientWeight StudyDescription PatientIdentityRemoved
    DeidentificationMethod
""".split()  # noqa: SIM905
_PARSERS: dict[str, Any] = {"DA": DA, "TM": TM}


@contextmanager
def writing(scan: DicomVolume, what: str) -> Iterator[None]:
    """A library's own message could quote the patient's tags."""
    with quietly():
        try:
            yield
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            kind = type(error).__name__
            raise InputError(f"{scan.name} has tags that a {what} may not hold ({kind}).") from None


def as_bytes(dataset: Dataset) -> bytes:
    dataset.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


def new_series(scan: DicomVolume, first_number: int, description: str) -> dict[str, Any]:
    """The arguments that highdicom's classes share."""
    return {
        "series_instance_uid": hd.UID(),
        "series_number": first_number + int(number(scan.frames[0].tags, "SeriesNumber")) % 10**8,
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": "lgeseg",
        "manufacturer_model_name": "lgeseg",
        "software_versions": VERSION,
        "device_serial_number": "none",
        "series_description": f"{description}, for research only",
    }


def stand_ins(scan: DicomVolume) -> list[Dataset]:
    """The slices as the classic images of one tidy series, which is all that highdicom takes.

    A stand-in's instance UID ends in its slice's index.
    """
    first, plane = scan.frames[0], usual_plane(scan.frames)
    for keyword in (*_NEEDED, *_REFERRED_BY):
        if not all(keyword in frame.tags for frame in scan.frames):
            raise InputError(f"{scan.name} has no {keyword}, which a DICOM SEG must refer to.")
    if len({(f.tags["SOPInstanceUID"], f.index) for f in scan.frames}) < len(scan.frames):
        raise InputError(f"{scan.name} has one SOPInstanceUID for several images.")
    shared = _patient_and_study(first)
    for keyword in (*_NEEDED, "SeriesInstanceUID"):
        setattr(shared, keyword, first.tags[keyword])
    shared.SOPClassUID, shared.Modality = MRImageStorage, first.tags.get("Modality", "MR")
    shared.Rows, shared.Columns = plane.shape
    shared.PixelSpacing = _decimals(*plane.pixel_mm)
    shared.ImageOrientationPatient = _decimals(*plane.along_row, *plane.down_column)
    shared.SliceThickness, shared.SpacingBetweenSlices = _decimals(
        number(first.tags, "SliceThickness") or scan.spacing_mm[0], scan.spacing_mm[0]
    )
    images = [copy.deepcopy(shared) for _ in scan.frames]
    for index, (image, frame) in enumerate(zip(images, scan.frames, strict=True)):
        image.SOPInstanceUID = f"2.25.{index}"
        image.ImagePositionPatient = _decimals(*frame.position)
    return images


def _decimals(*values: float) -> list[Any]:
    return [DS(round(float(value), 9), auto_format=True) for value in values]


def _patient_and_study(frame: Frame) -> Dataset:
    original, mended = read_dataset(frame.path, frame.tags, pixels=False), Dataset()
    for keyword in (*_REQUIRED, *_OPTIONAL):
        try:
            element = original[keyword]
            text = "" if element.is_empty else str(element.value)
            if keyword in ("PatientID", "PatientName"):
                mended.add(element)  # an archive files by these, whatever they hold
            else:
                _PARSERS.get(element.VR, str)(text)
                if keyword == "PatientSex":
                    hd.PatientSexValues(text)
                mended.add(DataElement(element.tag, element.VR, text, validation_mode=config.RAISE))
        except (KeyError, OverflowError, TypeError, ValueError):
            if keyword in _REQUIRED:
                setattr(mended, keyword, "")
    if not mended.get("DeidentificationMethod"):
        mended.pop("PatientIdentityRemoved", None)
    if not all(str(element.value).isascii() for element in mended):
        mended.SpecificCharacterSet = "ISO_IR 192"
    return mended


def instances(scan: DicomVolume) -> dict[str, dict[str, list[Frame]]]:
    """By the UIDs of their series, and then their own."""
    found: dict[str, dict[str, list[Frame]]] = defaultdict(lambda: defaultdict(list))
    for frame in scan.frames:
        found[frame.tags["SeriesInstanceUID"]][frame.tags["SOPInstanceUID"]].append(frame)
    return found
