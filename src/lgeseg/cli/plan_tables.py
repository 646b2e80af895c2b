"""A planned cohort as tables for the terminal."""

from collections import Counter

from rich.console import Console
from rich.table import Table

from lgeseg.cli.tables import new_table
from lgeseg.cohorts.plan import Plan
from lgeseg.schemas.features import Split


def scan_table(plan: Plan) -> Table:
    table = new_table("Patient", "Sequence", "Size", "Spacing, mm", "Split", numbers=False)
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
    if plan.start:
        screen.print(f"Start from the model in {plan.start.folder}")
        if plan.start.card.licence:
            screen.print(f"Its terms pass on to the adapted model: {plan.start.card.licence}")
        if seen := plan.seen_by(plan.start.card) & set(plan.patients(plan.scored_split)):
            screen.print(f"It was trained on {len(seen)} of the patients to be scored.")
    for title, split in (("Adapt on", Split.ADAPT), ("Test on", Split.TEST)):
        if patients := plan.patients(split):
            screen.print(f"{title} {len(patients)} LGE patients: {', '.join(patients)}")
    if plan.scoring_folds:
        screen.print(f"Score them in {plan.scoring_folds} folds, each by a network without them")
    if plan.unlabelled:
        names = ", ".join(case.image.name for case in plan.unlabelled)
        screen.print(f"Not used, as they have no mask: {names}")
