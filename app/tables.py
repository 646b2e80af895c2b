"""Cohorts and scores as tables for the terminal."""

from collections import Counter
from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table

from lgeseg.analysis.scores import HEADINGS, OVERLAPS, REGIONS
from lgeseg.imaging.plan import Plan
from lgeseg.schemas.anatomy import Structure
from lgeseg.schemas.evaluation import MEAN_DICE, Scores
from lgeseg.schemas.features import Split
from lgeseg.schemas.measures import TITLES, Measures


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
    table = _table("", *HEADINGS.values())
    for region in (*REGIONS, "mean"):
        if any(cells := [_cell(scores, f"{metric}/{region}") for metric in HEADINGS]):
            table.add_row(region, *cells)
    return table


def dice_table(rows: Mapping[str, Scores]) -> Table:
    names = [*(f"dice/{structure.name}" for structure in Structure), MEAN_DICE]
    table = _table("Dice", *(name.removeprefix("dice/") for name in names))
    for row, scores in rows.items():
        table.add_row(row, *(_cell(scores, name) for name in names))
    return table


def ablation_table(rows: Mapping[str, Scores]) -> Table:
    """As the paper's Table 1, whose "Myo" distances are the epicardium's."""
    columns = [
        (metric, region)
        for metric, wall in (("dice", "Myo"), ("hd", "Epi"), ("asd", "Epi"))
        for region in (wall, "LV", "RV")
    ]
    columns.insert(3, ("dice", "mean"))
    table = _table("", *(f"{metric}\n{region}" for metric, region in columns))
    table.padding = (0, 0)
    for row, scores in rows.items():
        table.add_row(row, *(_cell(scores, "/".join(column)) for column in columns))
    return table


def print_measures(screen: Console, measures: Measures) -> None:
    def cell(value: float | None) -> str:
        return "" if value is None else f"{value:.1f}"

    for key, title in TITLES.items():
        value = cell(getattr(measures, key)) or f"none: {measures.absent[key]}"
        screen.print(f"{title:<22}{value:>7}")
    if measures.segments:
        table = _table("Segment", "Wall mm", "Scar %", "Transmurality %")
        for one in measures.segments:
            values = (one.thickness_mm, one.scar_percent, one.transmurality_percent)
            table.add_row(f"{one.number:2d} {one.name}", *map(cell, values))
        screen.print(table)
    else:
        screen.print(f"No segments: {measures.absent['segments']}")
    if measures.flags:
        screen.print(f"CHECK: {'; '.join(measures.flags)}")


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
        names = ", ".join(case.image.name for case in plan.unlabelled)
        screen.print(f"Not used, as they have no mask: {names}")
