"""Measures a set of labels, and writes all the files of its result."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import nibabel as nib
import numpy as np

from lgeseg.analysis.measures import measure
from lgeseg.imaging import nifti
from lgeseg.imaging.inputs import read_mask
from lgeseg.imaging.volume import Volume, align
from lgeseg.reports.scan_report import Heading, scan_report
from lgeseg.results import outputs
from lgeseg.results.folder import ResultsFolder, picture_file
from lgeseg.results.outputs import MASKS, Contents, Output
from lgeseg.results.record import Provenance, Record, Review, ScarChoice
from lgeseg.results.scan import Scan
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.files import write_atomically
from lgeseg.schemas.labels import STRUCTURES, Label, Labels, MaskValues, Region, limited_to
from lgeseg.schemas.measures import Measures, ScarSource


@dataclass(frozen=True)
class Draft:
    """Nested labels that a model made, or that the user gave."""

    labels: Labels
    labelled: Collection[Label]
    values: MaskValues
    confidence: float | None = None
    scar_confidence: float | None = None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    remote: Region | None = None


def measure_draft(
    scan: Volume,
    draft: Draft,
    choice: ScarChoice,
    labelled_by: ScarSource,
    geometry_only: bool = False,
) -> tuple[Measures, Labels, list[Label]]:
    """The measures, the labels as they were counted, and which labels those have."""
    measures, scar = measure(
        scan,
        draft.labels,
        draft.labelled,
        choice.rule,
        draft.confidence,
        sd=choice.sd,
        remote=draft.remote,
        labelled_by=labelled_by,
        scar_confidence=draft.scar_confidence,
        geometry_only=geometry_only,
    )
    measures.flags += draft.warnings
    measures.notes += draft.notes
    if scar is not None and not measures.scar_rule:
        return measures, limited_to(draft.labels, draft.labelled), list(draft.labelled)
    labelled = [structure for structure in STRUCTURES if structure in draft.labelled]
    labels = limited_to(draft.labels, labelled)
    if scar is not None:
        labels[scar] = Label.Scar
        labelled.append(Label.Scar)
    return measures, labels, labelled


def write_new(
    folder: ResultsFolder, old: Record, scan: Scan, provenance: Provenance, draft: Draft
) -> Record:
    """Replaces the masks under `old`'s name, whoever wrote them."""
    measured = folder.digests(old.name, [Output.REMOTE])
    contents: Contents = {}
    if measured and (draft.remote is None or Output.REMOTE in folder.protected(old)):
        drawn = Output.REMOTE.path(folder.root, old.name)
        remote = read_region(drawn, scan.volume)
        if draft.remote is not None and not np.array_equal(draft.remote, remote):
            raise InputError(f"{drawn} already holds another remote region. Move it first.")
        draft = replace(draft, remote=remote)
    elif draft.remote is not None:
        contents[Output.REMOTE] = nifti.mask_bytes(draft.remote.view(np.uint8), scan.volume)
    by = ScarSource.MODEL if provenance.maker == "model" else ScarSource.MASK
    measures, labels, labelled = measure_draft(scan.volume, draft, provenance.scar, by)
    interim = Record(
        name=old.name,
        scan_name=scan.name,
        scan_digest=scan.digest,
        source=scan.source,
        provenance=provenance,
        mask_table=tuple(draft.values.table),
        confidence=draft.confidence,
        scar_confidence=draft.scar_confidence,
        warnings=draft.warnings,
        scar_source=measures.scar_source,
        written=old.written,
        pending=old.pending,
    )
    final = interim.model_copy(update={"measures": measures, "measured": measured})
    contents |= outputs.structure_file(scan.volume, labels, draft.values)
    contents |= outputs.finding_files(scan.volume, labels, labelled)
    contents |= derived_files(folder, final, scan, labels, labelled)
    return folder.write(interim, final, contents)


def derived_files(
    folder: ResultsFolder,
    record: Record,
    scan: Scan,
    labels: Labels,
    labelled: Collection[Label],
) -> Contents:
    """The report and the DICOM objects, less those that are not lgeseg's to replace."""
    assert record.measures
    scan.annotate(record.measures)
    corrected = record.review is Review.CORRECTED or record.provenance.maker != "model"
    contents = outputs.dicom_files(scan.volume, labels, labelled, record.measures, corrected)
    protected = folder.protected(record) - {*MASKS, Output.REMOTE}
    if Output.DICOM_SEG in protected:
        contents[Output.DICOM_SR] = None  # it would refer to a SEG that is not written
    record.measures.notes += [
        f"{record.name}{output} is not as lgeseg wrote it, and was left alone; "
        "delete it to get a new one"
        for output in sorted(protected)
    ]
    made = record.provenance
    heading = Heading(record.name, made.model, made.version, made.licence, record.review)
    contents[Output.REPORT], picture = scan_report(
        heading, scan.volume, labels, labelled, record.measures
    )
    write_atomically(folder.root / picture_file(record.name), picture)
    return {output: content for output, content in contents.items() if output not in protected}


def read_region(mask: Path | nib.Nifti1Image, scan: Volume) -> Region:
    """Any value but 0 marks it."""
    return np.asarray(align(read_mask(mask, scan), scan) != 0)
