"""What the Evaluator found, in plain types."""

from pydantic import BaseModel

type Scores = dict[str, float]
MEAN_DICE = "dice/mean"
SCAR_DICE = "dice/Scar"


class Evaluation(BaseModel):
    """Scores are named `metric/region`, as `analysis.scores` names them."""

    cohort: Scores
    # Of the patients whom no stage has seen in any sequence. Empty if there are none.
    unseen: Scores
    patients: dict[str, Scores]
    # The latest blessed model on the same scans. Empty if there is none.
    baseline: Scores
    blessed: bool

    def verdict(self, dice_floor: float) -> str:
        dice = self.cohort[MEAN_DICE]
        floor = f"the floor of {dice_floor:g}"
        rival = f"the latest blessed model's {self.baseline.get(MEAN_DICE, 0):.4f} on these scans"
        if self.blessed:
            against = f" and is no worse than {rival}" if self.baseline else ""
            return f"Blessed: mean Dice {dice:.4f} clears {floor}{against}."
        missed = floor if dice < dice_floor else rival
        return f"Not blessed, so not pushed: mean Dice {dice:.4f} is under {missed}."
