"""How long a run's training will take, from the pace of its first steps on this machine."""

import math
import time
from collections.abc import Callable

from lgeseg.cohorts.plan import Plan
from lgeseg.schemas.config import Config
from lgeseg.schemas.progress import OnProgress, Progress
from lgeseg.schemas.recipe import Stage

_TIMED_S = 10


def planned_stages(plan: Plan, config: Config) -> list[list[Stage]]:
    """For each Trainer in turn, the networks that it trains."""
    recipe = config.recipe
    last = recipe.fine_tune if plan.start else recipe.adapt
    scoring = [last.for_scoring()] * plan.scoring_folds if config.folds == 1 else []
    return ([] if plan.start else [[recipe.source]]) + [[last, *scoring]] * config.folds


class Estimating:
    """Passes progress on, and adds one report that has `training_left_s`."""

    def __init__(
        self,
        trainers: list[list[Stage]],
        report: OnProgress,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._waiting, self._report, self._clock = list(trainers), report, clock
        self._current: list[Stage] = []
        self._first: tuple[float, int] | None = None

    def __call__(self, progress: Progress) -> None:
        self._report(progress)
        if progress.stage:
            is_trainer = self._waiting and "Trainer" in progress.stage
            self._current, self._first = self._waiting.pop(0) if is_trainer else [], None
        elif self._current and progress.total == self._current[0].steps:
            now = self._clock()
            since, done_then = self._first = self._first or (now, progress.done)
            if now - since >= _TIMED_S and progress.done > done_then:
                self._estimate(progress.done, (now - since) / (progress.done - done_then))

    def _estimate(self, steps_done: int, step_s: float) -> None:
        batch_size = self._current[0].batch_size
        stages = [stage for own in (self._current, *self._waiting) for stage in own]
        steps = sum(stage.steps * stage.batch_size for stage in stages) / batch_size
        left_s = (steps - steps_done) * step_s
        bound = "up to" if any(stage.patience for stage in stages) else "about"
        note = f"At this pace, training takes {bound} {math.ceil(left_s / 60)} min more."
        self._report(Progress(note=note, training_left_s=left_s))
        self._current, self._waiting = [], []
