"""What the Evaluator found, in plain types."""

from pydantic import BaseModel

type Scores = dict[str, float]
MEAN_DICE = "dice/mean"
SCAR_DICE = "dice/Scar"


class Scored(BaseModel):
    """One model on the test patients. Scores are named `metric/region`: see `analysis.scores`."""

    cohort: Scores
    # Of the patients whom no stage has seen in any sequence. Empty if there are none.
    unseen: Scores
    patients: dict[str, Scores]


class Evaluation(Scored):
    # The latest blessed model on the same scans. Empty if there is none.
    baseline: Scores
    # The model that the LGE stage began with: the source model, or the one named by --from.
    start: Scores = {}
    blessed: bool
    # Whether the scores are on the training scans, for want of others.
    in_sample: bool = False
    verdict: str = ""
