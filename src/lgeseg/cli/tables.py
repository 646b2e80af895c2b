"""Scores and measures as tables for the terminal."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table

from lgeseg.analysis.scores import FINDING_HEADINGS, HEADINGS, OVERLAPS, REGIONS
from lgeseg.schemas.evaluation import MEAN_DICE, Scores
from lgeseg.schemas.labels import FINDINGS, STRUCTURES
from lgeseg.schemas.measures import TITLES, Comparison, Measures


def new_table(first: str, *others: str, numbers: bool = True) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right" if numbers else "left", overflow="fold")
    return table


def _cell(scores: Scores, name: str) -> str:
    if name not in scores:
        return ""
    if name.startswith("diagnosis"):
        return f"{scores[name]:.0%}"
    return f"{scores[name]:.3f}" if name.startswith(OVERLAPS) else f"{scores[name]:.1f}"


def print_scores(screen: Console, scores: Scores) -> None:
    table = new_table("", *HEADINGS.values())
    for name in (*REGIONS, "mean"):
        if any(cells := [_cell(scores, f"{metric}/{name}") for metric in HEADINGS]):
            table.add_row(name, *cells)
    screen.print(table)
    table = new_table("", *FINDING_HEADINGS.values())
    for finding in FINDINGS:
        if any(cells := [_cell(scores, f"{metric}/{finding.name}") for metric in FINDING_HEADINGS]):
            table.add_row(finding.name, *cells)
    if table.rows:
        screen.print(table)


def dice_table(rows: Mapping[str, Scores]) -> Table:
    names = [*(f"dice/{structure.name}" for structure in STRUCTURES), MEAN_DICE]
    findings = (f"dice/{finding.name}" for finding in FINDINGS)
    names += [name for name in findings if any(name in scores for scores in rows.values())]
    table = new_table("Dice", *(name.removeprefix("dice/") for name in names))
    for row, scores in rows.items():
        table.add_row(row, *(_cell(scores, name) for name in names))
    return table


def print_comparison(screen: Console, comparison: Comparison) -> None:
    if len(comparison.scans) > 1:
        screen.print(dice_table(comparison.scans))
        screen.print(f"Mean over the {len(comparison.scans)} scans:")
    print_scores(screen, comparison.mean)
    if comparison.agreement:
        table = new_table("", "Bias", "95% limits of agreement", "ICC")
        for key, own in comparison.agreement.items():
            limits = " to ".join(f"{limit:.1f}" for limit in own.limits)
            icc = "" if own.icc is None else f"{own.icc:.3f}"
            table.add_row(TITLES[key], f"{own.bias:.1f}", limits, icc)
        screen.print(table)


def ablation_table(rows: Mapping[str, Scores]) -> Table:
    """As the paper's Table 1, whose "Myo" distances are the epicardium's."""
    columns = [
        (metric, region)
        for metric, wall in (("dice", "Myo"), ("hd", "Epi"), ("asd", "Epi"))
        for region in (wall, "LV", "RV")
    ]
    columns.insert(3, ("dice", "mean"))
    table = new_table("", *(f"{metric}\n{region}" for metric, region in columns))
    table.padding = (0, 0)
    for row, scores in rows.items():
        table.add_row(row, *(_cell(scores, "/".join(column)) for column in columns))
    return table


def print_measures(screen: Console, measures: Measures) -> None:
    def cell(value: float | None) -> str:
        return "" if value is None else f"{value:.1f}"

    for key, title in measures.titles.items():
        value = cell(getattr(measures, key)) or f"none: {measures.absent[key]}"
        screen.print(f"{title:<22}{value:>7}")
    screen.print(f"Scar is from {measures.scar_method}.")
    if measures.segments:
        table = new_table("Segment", "Wall mm", "Scar %", "Transmurality %")
        for one in measures.segments:
            values = (one.thickness_mm, one.scar_percent, one.transmurality_percent)
            table.add_row(f"{one.number:2d} {one.name}", *map(cell, values))
        screen.print(table)
    else:
        screen.print(f"No segments: {measures.absent['segments']}")
    for note in measures.notes:
        screen.print(f"Note: {note}.")
    if measures.flags:
        screen.print(f"CHECK: {'; '.join(measures.flags)}")
