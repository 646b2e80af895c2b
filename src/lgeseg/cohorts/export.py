"""A DICOM export whose LGE stacks have been outlined, each in a DICOM Segmentation."""

from collections import defaultdict
from pathlib import Path

from lgeseg.cohorts.case import Case, Found
from lgeseg.imaging.dicom_names import patient_id
from lgeseg.imaging.dicom_seg_reader import source_instances
from lgeseg.imaging.dicom_tags import read_tags
from lgeseg.imaging.dicom_warnings import quietly
from lgeseg.imaging.inputs import ScanSource, find_scans
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.sequence import Sequence


def find_in_export(folder: Path) -> Found:
    """A SEG belongs to the stack whose images it refers to."""
    search, found = find_scans([folder]), Found()
    masks_of: dict[str, set[Path]] = defaultdict(set)
    for mask in search.segmentations:
        try:
            for instance in source_instances(mask):
                masks_of[instance].add(mask)
        except InputError as error:
            found.problems.append(str(error))
    if not search.segmentations:
        return found
    unused = set(search.segmentations)
    for scan in (scan for scan in search.scans if scan.images):
        patient, instances = _identify(scan)
        masks = sorted({mask for instance in instances for mask in masks_of[instance]})
        unused -= set(masks)
        if len(masks) > 1:
            found.problems.append(f"{masks[0]} and {masks[1]} both outline {scan}. Remove one.")
        found.cases.append(Case(patient, Sequence.LGE, scan, masks[0] if masks else None))
    found.problems += [
        f"{mask} does not refer to an LGE stack that `lgeseg scans` takes. Remove it, or list it "
        "with its series in a manifest."
        for mask in sorted(unused)
    ]
    return found


def _identify(scan: ScanSource) -> tuple[str, list[str]]:
    """Two studies of one patient must fall on one side of the split, so the ID names the case."""
    with quietly():
        tags = [read_tags(str(path)) for path in dict(scan.files)]
    patient = patient_id(tags[0]) or scan.name
    return patient, [own.get("SOPInstanceUID", "") for own in tags]
