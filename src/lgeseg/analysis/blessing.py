"""Whether a trained model is good enough to push, and the sentence that says why."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from lgeseg.analysis.scores import average
from lgeseg.schemas.evaluation import MEAN_DICE, SCAR_DICE, Scores

_TITLES = {MEAN_DICE: "mean Dice", SCAR_DICE: "scar Dice"}
# How far under a baseline's a score may be. Two runs of one model differ by a rounding error, and
# scar's Dice swings by this much between equally good models.
_TOLERANCE = {MEAN_DICE: 1e-6, SCAR_DICE: 0.05}
_PERFECT = 0.999


@dataclass(frozen=True)
class Baseline:
    name: str
    patients: Mapping[str, Scores]
    # Those that it may have been trained on, where it would be unfairly hard to beat.
    seen: Collection[str]


def judge(
    patients: Mapping[str, Scores], floors: Scores, baselines: Sequence[Baseline]
) -> tuple[bool, str]:
    """`floors` names the scores that count. One that these patients lack is passed over."""
    cohort = average(patients.values())
    passed = []
    for name in (name for name in floors if name in cohort):
        own = f"{_TITLES[name]} {cohort[name]:.4f}"
        if cohort[name] < floors[name]:
            return _refused(f"{own} is under the floor of {floors[name]:g}")
        passed.append(f"{own} clears the floor of {floors[name]:g}")

    for baseline in baselines:
        # A mask that was accepted as the baseline drew it gives the baseline a perfect score.
        fair = [
            patient
            for patient in patients
            if patient not in baseline.seen and baseline.patients[patient][MEAN_DICE] < _PERFECT
        ]
        ours, theirs = (average(own[p] for p in fair) for own in (patients, baseline.patients))
        where = "these scans" if len(fair) == len(patients) else "the scans that it never saw"
        for name in (name for name in floors if name in ours and name in theirs):
            if ours[name] < theirs[name] - _TOLERANCE[name]:
                return _refused(
                    f"{_TITLES[name]} {ours[name]:.4f} is under {baseline.name}'s "
                    f"{theirs[name]:.4f} on {where}"
                )
        passed.append(
            f"it is no worse than {baseline.name}'s {theirs[MEAN_DICE]:.4f} on {where}"
            if fair
            else f"it is not compared with {baseline.name}, which learnt or drew these masks"
        )
    return True, f"Blessed: {'; '.join(passed)}."


def _refused(reason: str) -> tuple[bool, str]:
    return False, f"Not blessed, so not pushed: {reason}."
