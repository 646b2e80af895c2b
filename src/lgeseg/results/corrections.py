"""Measures a result again from its mask files, as a person has left them."""

from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np

from lgeseg.analysis.measures import mass_g
from lgeseg.imaging.inputs import read_labels, read_mask
from lgeseg.imaging.volume import Volume
from lgeseg.results import outputs
from lgeseg.results.folder import ResultsFolder
from lgeseg.results.outputs import Contents, Output
from lgeseg.results.record import Record, ScarChoice
from lgeseg.results.scan import Scan
from lgeseg.results.writing import Draft, derived_files, measure_draft, read_region
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import Label, MaskValues, region
from lgeseg.schemas.measures import ScarRule, ScarSource


def read_draft(
    mask: Path | nib.Nifti1Image, scan: Volume, values: MaskValues | None, beside: bool = True
) -> Draft:
    """A mask file, with the scar and MVO masks `beside` it."""
    labels, values = read_labels(mask, scan, values, beside)
    notes = []
    if beside and isinstance(mask, Path) and mask.name.endswith(Output.MASK):
        scar = Output.SCAR.path(mask.parent, mask.name.removesuffix(Output.MASK))
        if scar.is_file():
            outside = read_region(scar, scan) & ~region(labels, Label.Myo)
            if outside.any():
                grams = mass_g(outside, scan.spacing_mm)
                notes.append(f"{grams:.2g} g of scar lies outside the wall, and is not counted")
    return Draft(labels, list(values.labelled), values, notes=notes)


def is_stale(folder: ResultsFolder, record: Record) -> bool:
    """Whether a mask has changed, or a file has gone, since the result was measured."""
    gone = any(not o.path(folder.root, record.name).exists() for o in record.written)
    unfinished = bool(record.pending) or not record.measures
    return gone or unfinished or folder.digests(record.name) != record.measured


def recorded_scan(record: Record) -> Scan | None:
    """None if the record does not say where its scan is."""
    if record.source is None:
        return None
    scan = Scan(record.source)
    files = [path for path, _ in record.source.files] or [record.source.path]
    if not all(path.exists() for path in files) or scan.digest != record.scan_digest:
        raise InputError(
            f"The scan of {record.name} is no longer at {scan}. Run predict on it where it is "
            "now, with the same --out. That keeps the corrections."
        )
    return scan


def with_choice(record: Record, choice: ScarChoice) -> Record:
    """The record with a scar rule that the user has now asked for, if they have."""
    if not choice.rule:
        return record
    provenance = record.provenance.model_copy(update={"scar": choice})
    return record.model_copy(update={"provenance": provenance})


def remeasure(
    folder: ResultsFolder, record: Record, scan: Scan | None, values: MaskValues | None = None
) -> Record:
    """Without the scan, there are new measures but no new report.

    `values` are for a mask that no longer holds the values that it was written with.
    """
    now = folder.digests(record.name)
    paths = {output: output.path(folder.root, record.name) for output in Output}
    grid = scan.volume if scan else read_mask(paths[Output.MASK])
    edited, corrected = record.edited(now), record.corrections(now)
    findings = {Output.SCAR, Output.MVO}
    # The rule is run again in the new wall, unless a person has taken its scar over.
    choice = record.provenance.scar
    by_rule = choice.rule or record.scar_source is ScarSource.RULE
    from_file = Output.SCAR in now and bool(edited & findings or not by_rule or not scan)
    try:
        draft = read_draft(paths[Output.MASK], grid, record.mask_values, from_file)
    except InputError as error:
        if np.isin(read_mask(paths[Output.MASK]).voxels, (0, *record.mask_table)).all():
            raise
        if not values:
            advice = "If an editor gave it other values, name them with --values."
            raise InputError(f"{error} {advice}") from None
        draft = read_draft(paths[Output.MASK], grid, values, from_file)
        record = record.model_copy(update={"mask_table": tuple(values.table)})
    if choice.rule and corrected & findings:
        draft.notes.append(f"the corrected scar mask is used, not the {choice.rule} rule")

    contents: Contents = {}
    if scan and Output.SCAR in edited and Output.MVO in now.keys() - edited:
        # The model's MVO is scar too, so it must not bring back scar that a person has erased.
        erased = (draft.labels == Label.MVO) & ~read_region(paths[Output.SCAR], grid)
        if erased.any():
            draft.labels[erased] = Label.Myo
            contents |= outputs.finding_files(scan.volume, draft.labels, [Label.MVO])
    if Output.MASK not in corrected:
        draft = replace(draft, confidence=record.confidence, warnings=record.warnings)
    if Output.REMOTE in now:
        draft = replace(draft, remote=read_region(paths[Output.REMOTE], grid))
    measures, labels, labelled = measure_draft(
        grid,
        replace(draft, scar_confidence=record.scar_confidence),
        ScarChoice() if from_file else choice,
        ScarSource.MASK if corrected & findings else record.scar_source,
        geometry_only=not scan,
    )
    if measures.scar_source is ScarSource.RULE and from_file:
        made = record.measures  # the file still holds what the rule found then
        measures.scar_rule = (made or measures).scar_rule or choice.rule or ScarRule.ANCHORED
        measures.scar_sd = choice.sd if measures.scar_rule is ScarRule.NSD else None

    update: dict[str, object] = {"measures": measures, "measured": now}
    if not from_file:
        update["scar_source"] = ScarSource.RULE
    final = record.model_copy(update=update)
    if scan:
        if not from_file:
            contents |= outputs.finding_files(scan.volume, labels, labelled)
        contents |= derived_files(folder, final, scan, labels, labelled)
    else:
        measures.notes.append("the report is as it was: run predict on the scan to redraw it")
    return folder.write(record, final, {o: c for o, c in contents.items() if o not in edited})
