"""Writes labels as a DICOM Segmentation that refers to the images they were drawn on."""

from collections.abc import Collection

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code

from lgeseg.imaging import dicom_sources
from lgeseg.imaging.dicom import DicomVolume
from lgeseg.imaging.dicom_series import Frame
from lgeseg.imaging.dicom_tags import has_functional_groups
from lgeseg.schemas.labels import TABLE, Label, Labels, region
from lgeseg.schemas.version import VERSION

_STRUCTURE = Code("91723000", "SCT", "Anatomical Structure")
_FINDING = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


def segmentation_bytes(
    scan: DicomVolume, labels: Labels, labelled: Collection[Label], corrected: bool = False
) -> bytes:
    """A segment for each label. They overlap as labels nest: the wall's includes its scar."""
    labelled = sorted(labelled)
    with dicom_sources.writing(scan, "DICOM SEG"):
        segmentation = hd.seg.Segmentation(
            source_images=dicom_sources.stand_ins(scan),
            # highdicom sums over segments, which is slow if they are interleaved in memory.
            pixel_array=np.moveaxis(np.stack([region(labels, label) for label in labelled]), 0, -1),
            segmentation_type="BINARY",
            segment_descriptions=[_describe(*own, corrected) for own in enumerate(labelled, 1)],
            omit_empty_frames=False,
            content_label="LGESEG",
            **dicom_sources.new_series(scan, 1000, "lgeseg"),
        )
        _refer_to_the_real_images(segmentation, scan)
        return dicom_sources.as_bytes(segmentation)


def _describe(number: int, label: Label, corrected: bool) -> hd.seg.SegmentDescription:
    wall = [Code(*TABLE[label.lineage[-1]].dicom_code)]
    return hd.seg.SegmentDescription(
        number,
        label.name,
        _FINDING if label.within else _STRUCTURE,
        Code(*TABLE[label].dicom_code),
        "SEMIAUTOMATIC" if corrected else "AUTOMATIC",
        hd.AlgorithmIdentificationSequence("lgeseg", _ARTIFICIAL_INTELLIGENCE, VERSION),
        tracking_uid=hd.UID(),
        tracking_id=label.name,
        anatomic_regions=wall if label.within else None,
        display_color=hd.color.CIELabColor.from_rgb(*bytes.fromhex(TABLE[label].colour[1:])),
    )


def _refer_to_the_real_images(segmentation: Dataset, scan: DicomVolume) -> None:
    sources = {}
    for group in segmentation.PerFrameFunctionalGroupsSequence:
        for source in group.DerivationImageSequence[0].SourceImageSequence:
            # The frames of one slice may share one item.
            sources[id(source)] = source
    for source in sources.values():
        frame = scan.frames[int(source.ReferencedSOPInstanceUID.rpartition(".")[2])]
        source.update(_reference(frame))
        if has_functional_groups(frame.tags):
            source.ReferencedFrameNumber = frame.index + 1
    segmentation.ReferencedSeriesSequence, segmentation.SourceImageSequence = [], []
    for series_uid, instances in dicom_sources.instances(scan).items():
        series = Dataset()
        series.SeriesInstanceUID = series_uid
        series.ReferencedInstanceSequence = [_reference(own[0]) for own in instances.values()]
        segmentation.ReferencedSeriesSequence.append(series)
        segmentation.SourceImageSequence.extend(series.ReferencedInstanceSequence)


def _reference(frame: Frame) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = frame.tags["SOPClassUID"]
    reference.ReferencedSOPInstanceUID = frame.tags["SOPInstanceUID"]
    return reference
