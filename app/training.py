"""Training from the user's side: checks, progress and the verdict."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from lgeseg import tables, terminal
from lgeseg.imaging.plan import Plan, make_plan
from lgeseg.imaging.split import patient_names
from lgeseg.installer import require_pipeline
from lgeseg.pipeline.outcome import Outcome
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.config import Config
from lgeseg.schemas.errors import PipelineError
from lgeseg.schemas.progress import Progress


def checked_plan(data: Sequence[Path], adapt_on: str, config: Config) -> Plan:
    require_pipeline()
    plan = make_plan(data, patient_names(adapt_on), config)
    plan.require_trainable()
    tables.print_split(terminal.console(), plan)
    return plan


def run_pipeline(plan: Plan, config: Config, run: RunFolder) -> Outcome:
    with run.claimed(), terminal.chatter_to(run.log) as screen, terminal.showing_progress(screen):
        screen.print(f"\nRunning the pipeline. Its log is {run.log}")
        Progress("Loading TFX").report()
        from lgeseg.pipeline.local import run_locally

        try:
            return run_locally(plan, config, run)
        except PipelineError as error:
            raise PipelineError(
                f"{error}\nSee {run.log}. The same command goes on from the last checkpoint."
            ) from None


def print_outcome(outcome: Outcome, config: Config, run: RunFolder) -> None:
    screen, result = terminal.console(), outcome.evaluation
    rows = dict(result.patients)
    if result.unseen:
        rows["Unseen in any sequence"] = result.unseen
    screen.print(tables.dice_table(rows))
    screen.print(f"Mean over the {len(result.patients)} test patients:")
    screen.print(tables.score_table(result.cohort))
    screen.print(result.verdict(config.dice_floor))
    screen.print(f"The report is {run.report}")
    if outcome.pushed:
        screen.print(f"The model is in {outcome.pushed}")


def print_next(*arguments: str | Path, program: str = "lgeseg") -> None:
    """A command that the user can type, whether or not this environment is active."""
    own = str(Path(sys.executable).with_name(program))
    command = [program if shutil.which(program) == own else own, *map(str, arguments)]
    terminal.console().print(f"\nNext: {shlex.join(command)}")
