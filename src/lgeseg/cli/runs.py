"""A run of the pipeline as the user sees it: the split, progress and the verdict."""

import shlex
import shutil
import sys
from pathlib import Path

from lgeseg.api.training import run_pipeline
from lgeseg.cli import plan_tables, tables, terminal
from lgeseg.cohorts.plan import Plan
from lgeseg.pipeline.outcome import Outcome
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.config import Config


def run_with_progress(plan: Plan, config: Config, run: RunFolder) -> Outcome:
    screen = terminal.console()
    screen.print(f"\nRunning the pipeline. Its log is {run.log}")
    with terminal.showing_progress(screen) as show:
        return run_pipeline(plan, config, run, show)


def run_and_report(plan: Plan, config: Config, run: RunFolder) -> Outcome:
    screen = terminal.console()
    plan_tables.print_split(screen, plan)
    outcome = run_with_progress(plan, config, run)
    result = outcome.evaluation
    rows = dict(result.patients)
    if result.unseen:
        rows["Unseen in any sequence"] = result.unseen
    screen.print(tables.dice_table(rows))
    screen.print(f"Mean over the {len(result.patients)} patients scored:")
    tables.print_scores(screen, result.cohort)
    screen.print(result.verdict)
    screen.print(f"The report is {run.report}")
    if outcome.pushed:
        screen.print(f"The model is in {outcome.pushed}")
    return outcome


def print_next(*arguments: str | Path) -> None:
    """A command that the user can type, whether or not this environment is active."""
    own = Path(sys.executable).with_name("lgeseg")
    found = shutil.which("lgeseg")
    program = "lgeseg" if found and Path(found).resolve() == own.resolve() else str(own)
    terminal.console().print(f"\nNext: {shlex.join([program, *map(str, arguments)])}")
