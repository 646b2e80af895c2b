"""How long work reports on itself: through `logging`, which reaches out of TFX's executors."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

LOGGER = logging.getLogger("lgeseg.progress")
LOGGER.setLevel(logging.INFO)


@dataclass(frozen=True)
class Progress:
    """A new `stage` ends the one before. Without a `stage`, this is news of the current one."""

    stage: str = ""
    done: int = 0
    total: int | None = None
    note: str = ""
    # Given once in a run, for all of its Trainers.
    training_left_s: float | None = None

    def report(self) -> None:
        LOGGER.info("%s", self, extra={"progress": self})

    def __str__(self) -> str:
        count = f"{self.done}/{self.total}" if self.total else ""
        return " ".join(part for part in (self.stage, count, self.note) if part)


type OnProgress = Callable[[Progress], None]
