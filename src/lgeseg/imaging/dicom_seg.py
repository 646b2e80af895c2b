"""Writes labels as a DICOM Segmentation that refers to the images they were drawn on."""

import copy
import io
import itertools
from collections.abc import Callable, Collection

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.valuerep import DA, TM

from lgeseg.imaging.dicom import DicomVolume, quietly
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import TABLE, Label, Labels, region
from lgeseg.schemas.version import VERSION

_ANATOMICAL_STRUCTURE = Code("91723000", "SCT", "Anatomical Structure")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
# A SEG copies these from its images. They may be empty, but anonymisers often remove them.
_COPIED = ("PatientID", "PatientName", "AccessionNumber", "StudyID")
# Anonymisers also fill these with values such as 00000000, which a SEG may not hold.
_PARSED: dict[str, Callable[[str], object]] = {
    "PatientBirthDate": DA,
    "PatientSex": hd.PatientSexValues,
    "StudyDate": DA,
    "StudyTime": TM,
}
_NEEDED = ("StudyInstanceUID", "FrameOfReferenceUID", "SOPClassUID")


def segmentation_bytes(scan: DicomVolume, labels: Labels, structures: Collection[Label]) -> bytes:
    version = VERSION
    algorithm = hd.AlgorithmIdentificationSequence("lgeseg", _ARTIFICIAL_INTELLIGENCE, version)
    descriptions = [
        hd.seg.SegmentDescription(
            number,
            structure.name,
            _ANATOMICAL_STRUCTURE,
            Code(*TABLE[structure].dicom_code),
            "AUTOMATIC",
            algorithm,
        )
        for number, structure in enumerate(structures, 1)
    ]
    content = io.BytesIO()
    with quietly():
        images = [_mended(image, scan.spacing_mm[0]) for image in scan.images]
        if lacking := [name for name in _NEEDED if not images[0].get(name)]:
            raise InputError(f"{scan.name} has no {lacking[0]}, which a DICOM SEG must refer to.")
        # Some anonymisers give each image its own. These images are known to make one stack.
        for image, keyword in itertools.product(images, _NEEDED):
            setattr(image, keyword, images[0].get(keyword))
        hd.seg.Segmentation(
            source_images=images,
            pixel_array=np.stack([region(labels, structure) for structure in structures], axis=-1),
            segmentation_type="BINARY",
            segment_descriptions=descriptions,
            series_instance_uid=hd.UID(),
            series_number=1000 + int(images[0].get("SeriesNumber") or 0),
            sop_instance_uid=hd.UID(),
            instance_number=1,
            manufacturer="lgeseg",
            manufacturer_model_name="lgeseg",
            software_versions=version,
            device_serial_number="none",
            series_description="lgeseg, for research only",
            omit_empty_frames=False,
        ).save_as(content)
    return content.getvalue()


def _mended(original: Dataset, slice_mm: float) -> Dataset:
    image = copy.deepcopy(original)
    for keyword in _COPIED:
        image.setdefault(keyword, "")
    for keyword, parse in _PARSED.items():
        try:
            parse(image.get(keyword) or "invalid")
        except ValueError:
            setattr(image, keyword, "")
    image.SliceThickness = image.get("SliceThickness") or round(slice_mm, 4)
    return image
