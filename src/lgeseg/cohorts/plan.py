"""Reads a whole cohort once, to learn what a run would train on and all that is wrong with it."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from lgeseg.cohorts.case import Case, Found
from lgeseg.cohorts.cohort import find_cases, find_cohort
from lgeseg.cohorts.phantom import is_phantom
from lgeseg.cohorts.split import assign_splits, is_source, scoring_folds, shortfalls
from lgeseg.imaging.folders import natural_order
from lgeseg.imaging.volume import Spacing
from lgeseg.schemas.config import Config
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.features import Split
from lgeseg.schemas.labels import (
    MSCMRSEG,
    MYOPS,
    STRUCTURES,
    Label,
    MaskValues,
)
from lgeseg.schemas.model_card import ModelCard

_READERS = min(4, os.cpu_count() or 1)


class Entry(BaseModel):
    """A labelled case that has been read."""

    case: Case
    shape: tuple[int, ...]
    spacing_mm: Spacing
    present: tuple[Label, ...]
    # Of the voxels in sorted order, so that a copy stored in another axis order is recognised.
    image_digest: str
    content_digest: str
    mask_digest: str = ""
    is_phantom: bool = False

    @property
    def labelled(self) -> tuple[Label, ...]:
        return tuple(self.case.mask_values.labelled) if self.case.mask_values else ()

    @property
    def short_digest(self) -> str:
        return self.image_digest[:16]


class Start(BaseModel):
    """A pushed model that the LGE stage begins with, in place of a source stage."""

    folder: Path
    card: ModelCard


class Plan(BaseModel):
    entries: list[Entry] = []
    unlabelled: list[Case] = []
    problems: list[str] = []
    shortfalls: list[str] = []
    start: Start | None = None
    # With no test split, each patient is scored by the one of so many folds that leaves them out.
    scoring_folds: int = 0

    @property
    def splits(self) -> list[Split]:
        """Those that have scans."""
        return [split for split in Split if self.cases(split)]

    @property
    def scored_split(self) -> Split:
        return Split.TEST if Split.TEST in self.splits else Split.ADAPT

    @property
    def fold_of(self) -> dict[str, int]:
        patients = sorted(self.patients(Split.ADAPT), key=natural_order) * bool(self.scoring_folds)
        return {patient: index % self.scoring_folds for index, patient in enumerate(patients)}

    def seen_by(self, card: ModelCard) -> set[str]:
        return {e.case.patient for e in self.entries if e.short_digest in card.trained_on}

    def cases(self, split: Split) -> list[Case]:
        return [entry.case for entry in self.entries if entry.case.split is split]

    def patients(self, split: Split) -> list[str]:
        return list(dict.fromkeys(case.patient for case in self.cases(split)))

    def lge_mask_values(self) -> MaskValues:
        """The values for predictions: the adaptation masks', the fullest if there are several.

        If the starting model or the test masks have more structures, it is theirs, so that none
        that is known or scored goes unwritten.
        """
        adapt, test = ([c.mask_values for c in self.cases(s)] for s in (Split.ADAPT, Split.TEST))
        start = [self.start.card.mask_values] if self.start else []
        values = [own for own in (*adapt, *start, *test) if own]
        return max(values, key=lambda own: np.count_nonzero(own.table), default=MSCMRSEG)

    def require_sound(self) -> None:
        if self.problems:
            raise InputError("\n".join(self.problems))

    def require_trainable(self) -> None:
        if self.problems or self.shortfalls:
            raise InputError("\n".join(self.problems + self.shortfalls))


def make_plan(
    sources: Sequence[Path],
    adapt_on: Sequence[str],
    config: Config,
    start: Start | None = None,
    find: Callable[[Path], Found] = find_cases,
) -> Plan:
    cohort = find_cohort(sources, config.data, find)
    fine_tunes = bool(start) or not any(map(is_source, cohort.cases))
    split = assign_splits(cohort.cases, adapt_on, config, fine_tunes) if cohort.cases else cohort
    folds = scoring_folds(split.cases, config, fine_tunes)
    with ThreadPoolExecutor(_READERS) as pool:
        read = list(pool.map(_inspect, [case for case in split.cases if case.mask]))
    entries = _with_scar_where_labelled([entry for entry in read if isinstance(entry, Entry)])
    problems = [*cohort.problems, *split.problems, *(p for p in read if isinstance(p, str))]
    problems += _repeated_scans(entries) + _shared_masks(entries) + _missing_structures(entries)
    return Plan(
        entries=entries,
        unlabelled=[case for case in split.cases if not case.mask],
        problems=list(dict.fromkeys(problems)),
        shortfalls=[]
        if cohort.problems or split.problems
        else shortfalls(split.cases, config, folds),
        start=start,
        scoring_folds=folds,
    )


def _inspect(case: Case) -> Entry | str:
    try:
        scan, labels, values = case.read()
    except InputError as error:
        return str(error)
    if not labels.any():
        return f"{case.mask} is empty: it outlines nothing."
    content = hashlib.sha256(scan.voxels.data)
    content.update(labels.data)
    content.update(repr((labels.shape, scan.spacing_mm)).encode())
    return Entry(
        case=replace(case, mask_values=values),
        shape=labels.shape,
        spacing_mm=scan.spacing_mm,
        present=tuple(sorted({x for n in np.unique(labels[labels > 0]) for x in Label(n).lineage})),
        image_digest=hashlib.sha256(np.sort(scan.voxels, axis=None).data).hexdigest(),
        content_digest=content.hexdigest(),
        mask_digest=hashlib.sha256(labels.data).hexdigest(),
        is_phantom=is_phantom(scan),
    )


def _with_scar_where_labelled(entries: list[Entry]) -> list[Entry]:
    """A normal heart's mask in MyoPS looks like one of MS-CMRSeg, which says nothing of scar."""
    scarred = {(e.case.dataset, e.case.sequence) for e in entries if e.case.mask_values == MYOPS}
    for entry in entries:
        if (
            entry.case.mask_values == MSCMRSEG
            and (entry.case.dataset, entry.case.sequence) in scarred
        ):
            entry.case = replace(entry.case, mask_values=MYOPS)
    return entries


def _shared_masks(entries: list[Entry]) -> list[str]:
    """Where sequences are aligned, one mask serves them all, and a test mask would be learnt."""

    def names(entry: Entry) -> tuple[object, object]:
        return Path(entry.case.mask or "").resolve(), (entry.case.patient, entry.mask_digest)

    trained = {name: e.case for e in entries if e.case.split is not Split.TEST for name in names(e)}
    return [
        f"{test.case.mask} is the test mask of {test.case.patient}, but it would be trained on, "
        f"with {trained[name].image}. Leave that scan out, or adapt on this patient."
        for test in entries
        if test.case.split is Split.TEST
        for name in names(test)
        if name in trained
    ]


def _repeated_scans(entries: list[Entry]) -> list[str]:
    """Two source files may hold one scan, as those of ACDC's patients 74 and 76 do: neither is
    tested on.
    """
    first: dict[str, Entry] = {}
    return [
        f"{other.case.image} ({other.case.patient}) and {entry.case.image} "
        f"({entry.case.patient}) are the same scan."
        for entry in entries
        if (other := first.setdefault(entry.image_digest, entry)) is not entry
        and not (
            other.case.split is entry.case.split is Split.SOURCE
            and other.case.image != entry.case.image
        )
    ]


def _missing_structures(entries: list[Entry]) -> list[str]:
    """A structure that a data set never outlines would be learnt as background."""
    outlined = {(e.case.dataset, e.case.sequence, s) for e in entries for s in e.present}
    return [
        f"No {case.sequence} mask in {case.dataset} outlines the {structure.name}. If it is not "
        "labelled there, leave it out of the mask values. "
        + case.how_to_set("mask_values = { myo = [200], lv = [500] }")
        for case in (entry.case for entry in entries)
        for structure in (case.mask_values.labelled if case.mask_values else ())
        if structure in STRUCTURES and (case.dataset, case.sequence, structure) not in outlined
    ]
