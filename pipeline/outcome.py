"""What a finished run came to."""

from dataclasses import dataclass
from pathlib import Path

from lgeseg.schemas.evaluation import Evaluation


@dataclass(frozen=True)
class Outcome:
    evaluation: Evaluation
    # The version that is now served, or None if the model was not blessed.
    pushed: Path | None
