"""The commands that make a model."""

from pathlib import Path
from typing import Annotated

import typer

from lgeseg.options import AdaptOn, ConfigFile, Data, Folds, RecipeName, Seed

commands = typer.Typer()


@commands.command()
def setup() -> None:
    """Add the TFX pipeline to this virtual environment."""
    from lgeseg.installer import set_up

    set_up(typer.echo)


@commands.command()
def demo(
    out: Annotated[Path, typer.Option(help="The folder to work in.")] = Path("lgeseg-demo"),
) -> None:
    """Train, evaluate, push and predict on a generated phantom cohort."""
    from lgeseg.demo import run_demo

    raise typer.Exit(0 if run_demo(out) else 1)


@commands.command()
def check(
    data: Data,
    adapt_on: AdaptOn = "",
    recipe: RecipeName = "default",
    config: ConfigFile = None,
    folds: Folds = None,
    seed: Seed = None,
) -> None:
    """List the scans, the split and every problem, without training."""
    from lgeseg import tables, terminal
    from lgeseg.imaging.plan import make_plan
    from lgeseg.imaging.split import patient_names
    from lgeseg.schemas.config import load_config

    settings = load_config(recipe, config, folds=folds, seed=seed)
    plan = make_plan(data, patient_names(adapt_on), settings)
    screen = terminal.console()
    if plan.entries or plan.unlabelled:
        screen.print(tables.scan_table(plan))
        tables.print_split(screen, plan)
    for shortfall in plan.shortfalls:
        screen.print(f"Not enough to train on. {shortfall}")
    plan.require_sound()
    screen.print("No problems were found in these files.")


@commands.command()
def train(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder.")],
    adapt_on: AdaptOn = "",
    recipe: RecipeName = "default",
    config: ConfigFile = None,
    folds: Folds = None,
    seed: Seed = None,
) -> None:
    """Train on bSSFP and T2, adapt to LGE, evaluate, and push the model if it is blessed."""
    from lgeseg import training
    from lgeseg.pipeline.run_folder import RunFolder
    from lgeseg.schemas.config import load_config

    settings = load_config(recipe, config, folds=folds, seed=seed)
    plan = training.checked_plan(data, adapt_on, settings)
    run = RunFolder(out.resolve())
    outcome = training.run_pipeline(plan, settings, run)
    training.print_outcome(outcome, settings, run)
    if not outcome.pushed:
        training.print_next("--logdir", run.artifacts, program="tensorboard")
        raise typer.Exit(1)
    training.print_next("predict", "NEW_SCANS", "--model", out, "--out", "masks")


@commands.command()
def ablate(
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder for the four run folders.")],
    adapt_on: AdaptOn = "",
    recipe: RecipeName = "default",
    config: ConfigFile = None,
    seed: Seed = None,
) -> None:
    """The paper's Table 1: from scratch, source only, adapted, and adapted with augmentation."""
    from lgeseg import tables, terminal, training
    from lgeseg.pipeline.run_folder import RunFolder
    from lgeseg.schemas.ablation import ablations
    from lgeseg.schemas.config import load_config

    settings = load_config(recipe, config, seed=seed)
    plan = training.checked_plan(data, adapt_on, settings)
    rows = {}
    for name, variant in ablations(settings).items():
        run = RunFolder(out.resolve() / name, out.resolve() / "checkpoints")
        rows[name] = training.run_pipeline(plan, variant, run).evaluation.cohort
    terminal.console().print(tables.ablation_table(rows))
