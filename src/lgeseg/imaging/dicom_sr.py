"""Writes a scan's measures as a DICOM structured report, on the template TID 1500."""

import io
from typing import Any

import highdicom as hd
import pydicom
from pydicom import Dataset
from pydicom.sr.coding import Code

from lgeseg.imaging import dicom_sources
from lgeseg.imaging.dicom import DicomVolume
from lgeseg.imaging.dicom_tags import has_functional_groups
from lgeseg.schemas.labels import TABLE, Label
from lgeseg.schemas.measures import Measures, Segment
from lgeseg.schemas.version import VERSION

# The standard has no code for these concepts, so they are lgeseg's own.
_OWN = "99LGESEG"
_ML, _G = Code("mL", "UCUM", "milliliter"), Code("g", "UCUM", "gram")
_MM, _PERCENT = Code("mm", "UCUM", "millimeter"), Code("%", "UCUM", "percent")
_VOLUME, _MASS = Code("118565006", "SCT", "Volume"), Code("118538004", "SCT", "Mass")
_SCAR_SHARE = Code("SCAR-PERCENT", _OWN, "Scar, as a share of the myocardium")
# For each field of `Measures`, or of a `Segment`: its concept and its unit.
type _Concepts = dict[str, tuple[Code, Code]]
_OF_LABELS: dict[Label, _Concepts] = {
    Label.Myo: {"lv_mass_g": (Code("18087-7", "LN", "Left Ventricle Mass"), _G)},
    Label.LV: {"lv_volume_ml": (_VOLUME, _ML)},
    Label.RV: {"rv_volume_ml": (_VOLUME, _ML)},
    Label.Scar: {
        "scar_g": (_MASS, _G),
        "scar_percent": (_SCAR_SHARE, _PERCENT),
        "grey_zone_g": (Code("GREY-ZONE-MASS", _OWN, "Grey zone mass"), _G),
    },
    Label.MVO: {"mvo_g": (_MASS, _G)},
}
_OF_SEGMENTS: _Concepts = {
    "thickness_mm": (Code("122445", "DCM", "Wall Thickness"), _MM),
    "scar_percent": (_SCAR_SHARE, _PERCENT),
    "transmurality_percent": (Code("TRANSMURALITY", _OWN, "Transmurality of scar"), _PERCENT),
}
# The AHA's segments 1 to 16 in SNOMED CT, as in the standard's context group 3717.
_AHA_CODES = """
    264850008 396482007 396646008 264846001 396652009 396654005
    264848000 396647004 396649001 264847005 396655006 396656007
    264844003 264845002 264849008 264853005
""".split()  # noqa: SIM905
_CARDIAC_MRI = Code("241620005", "SCT", "Cardiac MRI")
_DEVICE = hd.sr.CodedConcept("121007", "DCM", "Device")
_DEVICE_UID = "2.25.150913207358442217893471362180547728391"
_COMMENT = Code("121106", "DCM", "Comment")
_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")


def report_bytes(scan: DicomVolume, measures: Measures, segmentation: bytes) -> bytes:
    """Each label's measures refer to its segment in `segmentation`. Flags become comments."""
    with dicom_sources.writing(scan, "DICOM report"):
        seg = pydicom.dcmread(io.BytesIO(segmentation), stop_before_pixels=True)
        segments = {Label[own.SegmentLabel]: own for own in seg.SegmentSequence}
        groups = [_of_label(label, measures, scan, seg, segments.get(label)) for label in Label]
        groups += map(_of_segment, measures.segments or ())
        first, *others = filter(None, groups)
        device = hd.sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, "lgeseg")
        content = hd.sr.MeasurementReport(
            hd.sr.ObservationContext(
                observer_device_context=hd.sr.ObserverContext(_DEVICE, device)
            ),
            _CARDIAC_MRI,
            [first],
        )
        measured = content[0].ContentSequence[-1]
        comments = [f"Check: {flag}" for flag in measures.flags]
        if measures.scar_g is not None:
            comments.append(f"Scar is from {measures.scar_method}.")
        if comments:
            container = hd.sr.ContainerContentItem(_EVALUATIONS, relationship_type="CONTAINS")
            container.ContentSequence = hd.sr.ContentSequence(
                [hd.sr.TextContentItem(_COMMENT, text, "CONTAINS") for text in comments]
            )
            content[0].ContentSequence.append(container)
        plain = all(map(str.isascii, comments))
        report = hd.sr.ComprehensiveSR(
            [seg, *_evidence(scan, seg)],
            content,
            is_complete=True,
            specific_character_set=seg.get("SpecificCharacterSet") if plain else "ISO_IR 192",
            **dicom_sources.new_series(scan, 2000, "lgeseg measures"),
        )
        # highdicom copies and searches all that it is given. These refer to nothing new.
        for group in others:
            measured.ContentSequence.extend(group)
        return dicom_sources.as_bytes(report)


def _measurements(values: Measures | Segment, concepts: _Concepts) -> list[hd.sr.Measurement]:
    return [
        hd.sr.Measurement(name, round(float(value), 6), unit)
        for field, (name, unit) in concepts.items()
        if (value := getattr(values, field)) is not None
    ]


def _of_label(
    label: Label, measures: Measures, scan: DicomVolume, seg: Dataset, segment: Dataset | None
) -> Any:
    if not (measurements := _measurements(measures, _OF_LABELS[label])):
        return None
    shared: dict[str, Any] = {
        "tracking_identifier": hd.sr.TrackingIdentifier(
            segment.TrackingUID if segment else hd.UID(), label.name
        ),
        "finding_type": Code(*TABLE[label].dicom_code),
        "algorithm_id": hd.sr.AlgorithmIdentification("lgeseg", VERSION),
        "measurements": measurements,
    }
    if not segment:
        return hd.sr.MeasurementsAndQualitativeEvaluations(**shared)
    images = [
        hd.sr.SourceImageForSegmentation(
            frames[0].tags["SOPClassUID"],
            instance,
            [frame.index + 1 for frame in frames]
            if has_functional_groups(frames[0].tags)
            else None,
        )
        for series in dicom_sources.instances(scan).values()
        for instance, frames in series.items()
    ]
    referenced = hd.sr.ReferencedSegment(
        seg.SOPClassUID, seg.SOPInstanceUID, segment.SegmentNumber, source_images=images
    )
    return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        referenced_segment=referenced, **shared
    )


def _of_segment(segment: Segment) -> Any:
    if not (measurements := _measurements(segment, _OF_SEGMENTS)):
        return None
    site = Code(_AHA_CODES[segment.number - 1], "SCT", f"left ventricle {segment.name} segment")
    return hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(hd.UID(), f"AHA segment {segment.number}"),
        finding_sites=[hd.sr.FindingSite(site)],
        measurements=measurements,
    )


def _evidence(scan: DicomVolume, seg: Dataset) -> list[Dataset]:
    images = []
    for series, instances in dicom_sources.instances(scan).items():
        for instance, frames in instances.items():
            images.append(image := Dataset())
            image.StudyInstanceUID, image.SeriesInstanceUID = seg.StudyInstanceUID, series
            image.SOPClassUID, image.SOPInstanceUID = frames[0].tags["SOPClassUID"], instance
    return images
