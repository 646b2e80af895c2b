"""Scores and agreement over a set of predicted masks and their true ones."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from lgeseg.analysis.agreement import LEAST_PAIRS, agreement
from lgeseg.analysis.measures import mass_g
from lgeseg.analysis.scores import average, score
from lgeseg.imaging.volume import Spacing
from lgeseg.schemas.evaluation import Scores
from lgeseg.schemas.labels import FINDINGS, STRUCTURES, Label, Labels, limited_to, region
from lgeseg.schemas.measures import FINDING_MASSES, TITLES, Comparison

_SIDES = ("predicted", "true")


class Tally:
    """Takes one pair at a time, so that no more than one need be in memory.

    A mask of a healthy heart cannot show that its set labels scar. So a finding is scored in
    every pair if any mask on each side has it, and else in none.
    """

    def __init__(self) -> None:
        self._scans: dict[str, Scores] = {}
        self._labelled: tuple[set[Label], set[Label]] = set(), set()
        self._overlap = np.zeros((len(Label) + 1, len(STRUCTURES) + 1), np.int64)

    def add(
        self,
        name: str,
        predicted: Labels,
        predicted_has: Collection[Label],
        true: Labels,
        true_has: Collection[Label],
        spacing_mm: Spacing,
    ) -> None:
        self._labelled[0].update(predicted_has)
        self._labelled[1].update(true_has)
        labelled = [label for label in Label if label in true_has or label in FINDINGS]
        scores = self._scans[name] = score(predicted, true, spacing_mm, labelled)
        for side, labels in zip(_SIDES, (predicted, true), strict=True):
            marked = labels[labels > 0]
            wall_g = mass_g(region(marked, Label.Myo), spacing_mm)
            for key, finding in FINDING_MASSES.items() if scores else ():
                scores[f"{key}/{side}"] = mass_g(region(marked, finding), spacing_mm)
            if scores and wall_g:
                scores[f"scar_percent/{side}"] = 100 * scores[f"scar_g/{side}"] / wall_g

    def note_overlap(self, predicted: Labels, true: Labels) -> None:
        """For a prediction whose values had to be assumed."""
        marked = predicted > 0
        np.add.at(self._overlap, (predicted[marked], limited_to(true[marked], STRUCTURES)), 1)

    def misfit(self) -> str:
        """What shows that those values were assumed wrongly, if anything does."""
        for label in Label:
            counts = self._overlap[label].copy()
            if not label.within:
                counts[0] = 0  # a poor mask strays into background whatever its values
            if counts.any() and (place := int(counts.argmax())) != label.lineage[-1]:
                where = f"the true {Label(place).name}" if place else "the true background"
                return f"what would be their {label.name} lies mostly in {where}"
        return ""

    def comparison(self, unpaired: Sequence[Path]) -> Comparison:
        ours, theirs = self._labelled
        unknown = [finding for finding in FINDINGS if finding not in ours & theirs]
        prefixes = tuple(f"{finding.name.lower()}_" for finding in unknown)
        suffixes = tuple(f"/{finding.name}" for finding in unknown)
        scans = {
            name: {
                key: value
                for key, value in scores.items()
                if not (key.startswith(prefixes) or key.endswith(suffixes))
            }
            for name, scores in self._scans.items()
            if scores
        }
        notes = [
            f"{n} is not scored, as both masks are empty." for n in self._scans if n not in scans
        ]
        notes += [
            f"{finding.name} is not scored, as no prediction says where it is."
            for finding in unknown
            if finding in theirs
        ]
        found = Comparison(
            mean=average(scans.values()), scans=scans, unpaired=list(unpaired), notes=notes
        )
        for key in TITLES:
            predicted, true = found.measurements(key)
            if len(true) >= LEAST_PAIRS:
                found.agreement[key] = agreement(predicted, true)
        return found
