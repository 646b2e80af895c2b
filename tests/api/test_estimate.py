import pytest

from lgeseg.pipeline.estimate import Estimating, planned_stages
from lgeseg.pipeline.planning import plan_run
from lgeseg.schemas.config import parse_config
from lgeseg.schemas.progress import Progress

from support import ADAPT_ON

STEPS = """
recipe.source = { steps = 1000, batch_size = 16 }
recipe.adapt = { steps = 3000, batch_size = 8 }
recipe.fine_tune.steps = 500
"""


def estimates(plan, config, stages, first_step=10):
    """Each stage is a name and its steps, which take half a second each."""
    seen, now = [], 0
    report = Estimating(planned_stages(plan, config), seen.append, lambda: now)
    for name, steps in stages:
        report(Progress(name))
        for step in range(first_step, steps + 1, 10):
            now += 5
            report(Progress(done=step, total=steps))
    return [progress for progress in seen if progress.training_left_s is not None]


@pytest.mark.parametrize(("folds", "first_step"), [(1, 10), (2, 10), (1, 810)])
def test_the_estimate_comes_once_and_counts_every_trainer(cohort, folds, first_step):
    config = parse_config("default", STEPS, "test", folds=folds)
    stages = [("Transform", 1000), ("SourceTrainer", 1000), *[("LgeTrainer", 3000)] * folds]
    [estimate] = estimates(*plan_run([cohort], ADAPT_ON, config, None), stages, first_step)
    # An LGE step has half the patches of a source step.
    assert estimate.training_left_s == (1000 - first_step - 20 + 1500 * folds) / 2


def test_a_stage_that_is_already_trained_takes_no_time(cohort):
    planned = plan_run([cohort], ADAPT_ON, parse_config("default", STEPS, "test"), None)
    [estimate] = estimates(*planned, [("SourceTrainer", 0), ("LgeTrainer", 3000)])
    assert str(estimate) == "At this pace, training takes about 25 min more."


def test_adapting_counts_the_networks_that_are_only_scored(cohort):
    planned = plan_run([cohort], ["all"], parse_config("default", STEPS, "test"), "ready")
    [estimate] = estimates(*planned, [("StartingModel", 0), ("LgeTrainer", 500)])
    assert estimate.training_left_s == (500 + 2 * 100 - 30) / 2
