"""Cohorts and scores as tables for the terminal."""

from collections import Counter
from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table

from lgeseg.analysis.scores import DISTANCES, OVERLAPS, REGIONS
from lgeseg.imaging.plan import Plan
from lgeseg.schemas.anatomy import Structure
from lgeseg.schemas.evaluation import MEAN_DICE, Scores
from lgeseg.schemas.features import Split

_HEADINGS = {"dice": "Dice", "jaccard": "Jaccard", "hd": "HD mm", "hd95": "HD95 mm", "asd": "ASD mm"}


def _table(first: str, *others: str, numbers: bool = True) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right" if numbers else "left", overflow="fold")
    return table


def _cell(scores: Scores, name: str) -> str:
    if name not in scores:
        return ""
    return f"{scores[name]:.3f}" if name.startswith(OVERLAPS) else f"{scores[name]:.1f}"


def score_table(scores: Scores) -> Table:
    metrics = (*OVERLAPS, *DISTANCES)
    table = _table("", *(_HEADINGS[metric] for metric in metrics))
    for region in (*REGIONS, "mean"):
        if any(cells := [_cell(scores, f"{metric}/{region}") for metric in metrics]):
            table.add_row(region, *cells)
    return table


def dice_table(rows: Mapping[str, Scores]) -> Table:
    names = [*(f"dice/{structure.name}" for structure in Structure), MEAN_DICE]
    table = _table("Dice", *(name.removeprefix("dice/") for name in names))
    for row, scores in rows.items():
        table.add_row(row, *(_cell(scores, name) for name in names))
    return table


def scan_table(plan: Plan) -> Table:
    table = _table("Patient", "Sequence", "Size", "Spacing, mm", "Split", numbers=False)
    for entry in plan.entries:
        size = " x ".join(map(str, entry.shape))
        spacing = " x ".join(f"{mm:.3g}" for mm in entry.spacing_mm)
        table.add_row(entry.case.patient, entry.case.sequence, size, spacing, entry.case.split)
    for case in plan.unlabelled:
        table.add_row(case.patient, case.sequence, "", "", "no mask")
    return table


def print_split(screen: Console, plan: Plan) -> None:
    counts = Counter(case.sequence for case in plan.cases(Split.SOURCE))
    scans = " and ".join(f"{count} {sequence}" for sequence, count in counts.items())
    screen.print(f"Source: {scans or 'no'} scans")
    for title, split in (("Adapt on", Split.ADAPT), ("Test on", Split.TEST)):
        patients = plan.patients(split)
        screen.print(f"{title} {len(patients)} LGE patients: {', '.join(patients)}")
    if plan.unlabelled:
        screen.print(f"Not used: {len(plan.unlabelled)} scans with no mask")
