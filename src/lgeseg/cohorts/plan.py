"""Reads a whole cohort once, to learn what a run would train on and all that is wrong with it."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from lgeseg.cohorts.case import Case
from lgeseg.cohorts.cohort import find_cohort
from lgeseg.cohorts.split import assign_splits, shortfalls
from lgeseg.imaging.volume import Spacing
from lgeseg.schemas.config import Config
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.features import Split
from lgeseg.schemas.labels import (
    MSCMRSEG,
    Label,
    MaskValues,
)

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


class Plan(BaseModel):
    entries: list[Entry] = []
    unlabelled: list[Case] = []
    problems: list[str] = []
    shortfalls: list[str] = []

    def cases(self, split: Split) -> list[Case]:
        return [entry.case for entry in self.entries if entry.case.split is split]

    def patients(self, split: Split) -> list[str]:
        return list(dict.fromkeys(case.patient for case in self.cases(split)))

    def lge_mask_values(self) -> MaskValues:
        """The values for predictions: of the adaptation data, the fullest if there are several."""
        values = [case.mask_values for case in self.cases(Split.ADAPT) if case.mask_values]
        return max(values, key=lambda own: len(own.labelled), default=MSCMRSEG)

    def require_sound(self) -> None:
        if self.problems:
            raise InputError("\n".join(self.problems))

    def require_trainable(self) -> None:
        if self.problems or self.shortfalls:
            raise InputError("\n".join(self.problems + self.shortfalls))


def make_plan(sources: Sequence[Path], adapt_on: Sequence[str], config: Config) -> Plan:
    cohort = find_cohort(sources, config.data)
    split = assign_splits(cohort.cases, adapt_on, config) if cohort.cases else cohort
    with ThreadPoolExecutor(_READERS) as pool:
        read = list(pool.map(_inspect, [case for case in split.cases if case.mask]))
    entries = [entry for entry in read if isinstance(entry, Entry)]
    problems = [*cohort.problems, *split.problems, *(p for p in read if isinstance(p, str))]
    problems += _repeated_scans(entries) + _missing_structures(entries)
    return Plan(
        entries=entries,
        unlabelled=[case for case in split.cases if not case.mask],
        problems=list(dict.fromkeys(problems)),
        shortfalls=[] if cohort.problems or split.problems else shortfalls(split.cases, config),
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
    return Entry(
        case=replace(case, mask_values=values),
        shape=labels.shape,
        spacing_mm=scan.spacing_mm,
        present=tuple(np.unique(labels[labels > 0]).tolist()),
        image_digest=hashlib.sha256(np.sort(scan.voxels, axis=None).data).hexdigest(),
        content_digest=content.hexdigest(),
    )


def _repeated_scans(entries: list[Entry]) -> list[str]:
    first: dict[str, Entry] = {}
    return [
        f"{other.case.image} ({other.case.patient}) and {entry.case.image} "
        f"({entry.case.patient}) are the same scan."
        for entry in entries
        if (other := first.setdefault(entry.image_digest, entry)) is not entry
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
