"""Decides, by patient, which LGE scans are adapted on and which are tested on."""

import difflib
import hashlib
from collections.abc import Sequence as Many
from dataclasses import replace

from lgeseg.cohorts.case import Case, Found
from lgeseg.schemas.config import Config
from lgeseg.schemas.features import Split
from lgeseg.schemas.sequence import Sequence

ALL = "all"
# With fewer patients, a model that is only fine-tuned needs them all, and a test set of one or two
# would say little.
_FEW_PATIENTS = 10
_SCORING_FOLDS = 2


def patient_names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def is_source(case: Case) -> bool:
    return bool(case.mask) and case.sequence is not Sequence.LGE and not case.test_only


def assign_splits(
    cases: Many[Case], adapt_on: Many[str], config: Config, fine_tunes: bool = False
) -> Found:
    """Gives every case that has a mask its split. `adapt_on` overrules a manifest's column."""
    found = Found()
    lge = [case for case in cases if case.mask and case.sequence is Sequence.LGE]
    patients = list(dict.fromkeys(case.patient for case in lge))
    reserved = {case.patient for case in lge if case.test_only}
    free = [patient for patient in patients if patient not in reserved]
    if list(adapt_on) == [ALL] and ALL not in patients:
        adapt = set(free)
    elif adapt_on:
        adapt = _named_patients(adapt_on, patients, cases, found.problems)
        found.problems += [
            f"--adapt-on names {patient}, whom the data set keeps for testing."
            for patient in sorted(adapt & reserved)
        ]
    elif any(case.split for case in lge):
        adapt = _listed_patients(lge, found.problems)
    elif reserved or (fine_tunes and len(patients) < _FEW_PATIENTS):
        adapt = set(free)
    else:
        adapt = _drawn_patients(patients, config)

    for case in cases:
        if case.test_only and case.sequence is not Sequence.LGE:
            continue
        side = Split.ADAPT if case.patient in adapt else Split.TEST
        split = side if case.sequence is Sequence.LGE else Split.SOURCE
        found.cases.append(replace(case, split=split if case.mask else None))
    return found


def _named_patients(
    names: Many[str], patients: list[str], cases: Many[Case], problems: list[str]
) -> set[str]:
    def called(name: str, among: Many[str]) -> list[str]:
        return [name] if name in among else [p for p in among if p.partition("/")[2] == name]

    adapt = set()
    for name in names:
        matches = called(name, patients)
        if len(matches) == 1:
            adapt.add(matches[0])
        elif matches:
            problems.append(f"--adapt-on {name} could be {' or '.join(matches)}. Say which.")
        elif called(name, [case.patient for case in cases]):
            problems.append(f"--adapt-on names {name}, who has no LGE scan with a mask.")
        else:
            close = difflib.get_close_matches(name, patients, n=1, cutoff=0.5)
            hint = f" Did you mean {close[0]}?" if close else ""
            problems.append(f"--adapt-on names {name}, but there is no such patient.{hint}")
    return adapt


def _listed_patients(lge: list[Case], problems: list[str]) -> set[str]:
    adapt, test = ({c.patient for c in lge if c.split is s} for s in (Split.ADAPT, Split.TEST))
    problems += [f"{p} has LGE scans in both the adapt and the test split." for p in adapt & test]
    unlisted = {case.patient for case in lge} - adapt - test
    if adapt and test:
        problems += [f"{p} has no split, though other LGE patients do." for p in sorted(unlisted)]
    return adapt or unlisted


def _drawn_patients(patients: list[str], config: Config) -> set[str]:
    # Ranking by a hash keeps most patients on their side when the cohort grows.
    ranked = sorted(patients, key=lambda p: hashlib.sha256(f"{config.seed}/{p}".encode()).digest())
    tested = max(1, round(config.test_share * len(ranked))) if config.test_share else 0
    return set(ranked[: max(1, len(ranked) - tested)])


def scoring_folds(cases: Many[Case], config: Config, fine_tunes: bool) -> int:
    """How many folds the adaptation patients are scored by, or 0 if they are not."""
    if any(case.split is Split.TEST for case in cases):
        return 0
    if config.folds > 1:
        return config.folds
    enough = len({case.patient for case in cases if case.split is Split.ADAPT}) >= _SCORING_FOLDS
    return _SCORING_FOLDS if fine_tunes and enough and not config.score_in_sample else 0


def shortfalls(cases: Many[Case], config: Config, scoring_folds: int) -> list[str]:
    """Why these cases, though each may be sound, are not enough to train on."""
    count = {split: len({c.patient for c in cases if c.split is split}) for split in Split}
    problems = []
    if not count[Split.ADAPT]:
        return ["The adapt split is empty: there is no LGE scan with a mask to adapt on."]
    if not (count[Split.TEST] or scoring_folds or config.score_in_sample):
        advice = "Leave one out of --adapt-on, or score them all in turn with --folds."
        problems.append(
            "The test split is empty: no labelled LGE patient is left to test on, so no model "
            f"could be blessed. {advice if count[Split.ADAPT] > 1 else 'Label another.'}"
        )
    if scoring_folds and config.folds > 1 and config.recipe.adapt.patience:
        problems.append(
            "This recipe chooses each fold's weights on its held-out patients, who then cannot "
            "score it fairly. Leave test patients out of --adapt-on."
        )
    if config.folds > count[Split.ADAPT]:
        problems.append(
            f"{config.folds} folds need as many adaptation patients, not {count[Split.ADAPT]}."
        )
    for split, stage in ((Split.SOURCE, config.recipe.source), (Split.ADAPT, config.recipe.adapt)):
        if stage.patience and count[split] == 1:
            problems.append(f"Stopping on validation Dice needs two patients in the {split} split.")
    return problems
