"""A Trainer's learning curve, stored beside its TensorBoard logs."""

from pydantic import BaseModel

HISTORY_FILE = "history.json"


class Epoch(BaseModel):
    step: int
    loss: float
    validation_dice: float | None = None


class History(BaseModel):
    epochs: list[Epoch] = []

    @property
    def step(self) -> int:
        return self.epochs[-1].step if self.epochs else 0

    @property
    def epochs_since_best(self) -> int:
        dice = [epoch.validation_dice or 0.0 for epoch in self.epochs]
        return len(dice) - 1 - dice.index(max(dice)) if dice else 0
