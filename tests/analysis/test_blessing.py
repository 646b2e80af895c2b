import pytest

from lgeseg.analysis.blessing import Baseline, judge

FLOORS = {"dice/mean": 0.75, "dice/Scar": 0.25}


def patients(*dice, name="dice/mean", **others):
    return {f"p{index}": others | {name: value} for index, value in enumerate(dice)}


def scarred(*dice):
    return patients(*dice, name="dice/Scar", **{"dice/mean": 0.9})


@pytest.mark.parametrize(
    ("scores", "blessed", "reason"),
    [
        (patients(0.7, 0.82), True, "mean Dice 0.7600 clears"),
        (patients(0.7, 0.78), False, "mean Dice 0.7400 is under the floor"),
        (scarred(0.1, 0.3), False, "scar Dice 0.2000 is under the floor"),
    ],
)
def test_floors(scores, blessed, reason):
    passed, verdict = judge(scores, FLOORS, [])
    assert passed == blessed and reason in verdict


@pytest.mark.parametrize(
    ("seen", "blessed", "reason"),
    [
        ((), False, "0.8500 is under the old one's 0.9000 on these scans"),
        (("p0",), True, "no worse than the old one's 0.8200 on the scans that it never saw"),
        (("p0", "p1"), True, "not compared"),
    ],
)
def test_a_baseline_counts_only_on_patients_that_it_never_saw(seen, blessed, reason):
    baseline = Baseline("the old one", patients(0.98, 0.82), seen)
    passed, verdict = judge(patients(0.85, 0.85), FLOORS, [baseline])
    assert passed == blessed and reason in verdict


def test_scar_may_swing_a_little_but_not_collapse():
    baseline = Baseline("the old one", scarred(0.7), ())
    assert [judge(scarred(dice), FLOORS, [baseline])[0] for dice in (0.66, 0.6)] == [True, False]


def test_a_baseline_gets_no_credit_for_a_mask_that_it_drew_itself():
    baseline = Baseline("the old one", patients(1.0, 0.8), ())
    assert judge(patients(0.93, 0.85), FLOORS, [baseline])[0]
