"""From what a user names to the plan and the configuration that a run is built from."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lgeseg.cohorts.case import Found
from lgeseg.cohorts.cohort import find_cases
from lgeseg.cohorts.plan import Plan, Start, make_plan
from lgeseg.models.store import find_model
from lgeseg.results.outputs import Output
from lgeseg.results.review import is_results_folder
from lgeseg.results.reviewed import reviewed_cases
from lgeseg.schemas.config import Config, overlay
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.features import Split
from lgeseg.schemas.labels import FINDINGS
from lgeseg.schemas.model_card import ModelCard

READY = "ready"
# What a network's weights only make sense with.
_INHERITED = ("preprocessing", "network", "patch_px")


def plan_run(
    sources: Sequence[Path], adapt_on: Sequence[str], config: Config, start: str | Path | None
) -> tuple[Plan, Config]:
    """`start` is `READY` or a model's folder. With no source scans, it is `READY` by default."""
    named = _start(None if start == READY else Path(start)) if start else None
    plan = make_plan(sources, adapt_on, config, named, _find)
    if not plan.start and plan.cases(Split.ADAPT) and not plan.cases(Split.SOURCE):
        plan = plan.model_copy(update={"start": _start(None)})
    if not plan.start:
        return plan, config
    stored = plan.start.card.recipe
    inherited = {key: stored[key] for key in _INHERITED if key in stored}
    return plan, Config(**overlay(config.model_dump(), {"recipe": inherited}))


def draft_card(plan: Plan, config: Config, stage: Split = Split.ADAPT) -> ModelCard:
    """What is known of a model before it is trained, up to the end of the given stage."""
    start = plan.start.card if plan.start else None
    learnt_from = [entry for entry in plan.entries if entry.case.split in (Split.SOURCE, stage)]
    known = {label for entry in learnt_from for label in entry.labelled}
    if config.recipe.augmentation.scar and plan.cases(Split.SOURCE):
        known |= set(FINDINGS)
    known |= set(start.findings if start else ())
    scans = {entry.short_digest for entry in learnt_from if entry.case.split is Split.ADAPT}
    licences = (start.licence if start else "", config.licence)
    return ModelCard(
        fingerprint="",
        recipe=config.recipe.model_dump(mode="json"),
        mask_values=config.mask_values or plan.lge_mask_values(),
        lineage=(*start.lineage, start.fingerprint) if start else (),
        licence="; ".join(dict.fromkeys(filter(None, licences))),
        phantoms_only=all(e.is_phantom for e in learnt_from) and (not start or start.phantoms_only),
        findings=tuple(f for f in FINDINGS if f in known and config.recipe.network.findings),
        trained_on=tuple(sorted(scans.union(start.trained_on if start else ()))),
    )


def _find(source: Path) -> Found:
    """A results folder gives its reviewed results, unless it is a data set that was predicted."""
    if not is_results_folder(source):
        return find_cases(source)
    with suppress(InputError):
        found = find_cases(source)
        masks = [case.mask for case in found.cases if case.mask]
        if masks and not any(mask.name.endswith((Output.MASK, Output.DICOM_SEG)) for mask in masks):
            return found
    return Found(reviewed_cases(source))


def _start(path: Path | None) -> Start:
    folder = find_model(path).resolve()
    return Start(folder=folder, card=ModelCard.read(folder))
