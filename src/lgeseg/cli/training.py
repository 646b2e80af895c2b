"""The commands that make a model."""

from pathlib import Path
from typing import Annotated

import typer

from lgeseg.cli.options import AdaptOn, ConfigFile, Data, Folds, RecipeName, Seed

commands = typer.Typer()
From = Annotated[
    str | None,
    typer.Option(
        "--from",
        metavar="ready|RUN",
        help="The model to adapt, in place of training on bSSFP and T2. "
        "With no such scans, it is the ready model.",
    ),
]


@commands.command()
def setup(
    show_python: Annotated[
        bool, typer.Option("--show-python", help="Print only the path of its Python.")
    ] = False,
) -> None:
    """Make the pipeline's environment now, and not when `train` first needs it."""
    import sys

    from lgeseg.cli import terminal
    from lgeseg.environment import installer

    if reason := installer.unsupported_reason():
        typer.echo(reason)
        return
    with terminal.showing_progress(terminal.console(sys.stderr if show_python else None)) as show:
        python = installer.pipeline_python(show)
    typer.echo(python if show_python else f"The pipeline is ready, in {python.parents[1]}")


@commands.command()
def demo(
    out: Annotated[Path, typer.Option(help="The folder to work in.")] = Path("lgeseg-demo"),
) -> None:
    """Train, evaluate, push and predict on a generated phantom cohort."""
    from lgeseg.cli.demo import run_demo

    raise typer.Exit(0 if run_demo(out) else 1)


@commands.command()
def check(
    data: Data,
    adapt_on: AdaptOn = "",
    start: From = None,
    recipe: RecipeName = "default",
    config: ConfigFile = None,
    folds: Folds = None,
    seed: Seed = None,
) -> None:
    """List the scans, the split and every problem, without training."""
    from lgeseg.cli import plan_tables, terminal
    from lgeseg.cohorts.split import patient_names
    from lgeseg.pipeline.planning import plan_run
    from lgeseg.schemas.config import load_config

    settings = load_config(recipe, config, folds=folds, seed=seed)
    plan, _ = plan_run(data, patient_names(adapt_on), settings, start)
    screen = terminal.console()
    if plan.entries or plan.unlabelled:
        screen.print(plan_tables.scan_table(plan))
        plan_tables.print_split(screen, plan)
    for shortfall in plan.shortfalls:
        screen.print(f"Not enough to train on. {shortfall}")
    plan.require_sound()
    screen.print("No problems were found in these files.")


@commands.command()
def train(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder.")],
    adapt_on: AdaptOn = "",
    start: From = None,
    recipe: RecipeName = "default",
    config: ConfigFile = None,
    folds: Folds = None,
    seed: Seed = None,
) -> None:
    """Adapt a model to your LGE scans, or train one from bSSFP and T2; push it if it is blessed."""
    from lgeseg.api.training import trainable_plan
    from lgeseg.cli import runs
    from lgeseg.pipeline.run_folder import RunFolder
    from lgeseg.schemas.config import load_config

    settings = load_config(recipe, config, folds=folds, seed=seed)
    plan, settings = trainable_plan(data, adapt_on, settings, start)
    run = RunFolder(out.resolve())
    if not runs.run_and_report(plan, settings, run).pushed:
        raise typer.Exit(1)
    runs.print_next("predict", "NEW_SCANS", "--model", out, "--out", "masks")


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
    from lgeseg.api.training import trainable_plan
    from lgeseg.cli import plan_tables, runs, tables, terminal
    from lgeseg.pipeline.run_folder import RunFolder
    from lgeseg.schemas.ablation import ablations
    from lgeseg.schemas.config import load_config
    from lgeseg.schemas.errors import InputError

    settings = load_config(recipe, config, seed=seed)
    plan, settings = trainable_plan(data, adapt_on, settings)
    if plan.start:
        raise InputError("The ablation needs labelled bSSFP or T2 scans, for its source stage.")
    plan_tables.print_split(terminal.console(), plan)
    rows = {}
    for name, variant in ablations(settings).items():
        run = RunFolder(out.resolve() / name, out.resolve() / "checkpoints")
        rows[name] = runs.run_with_progress(plan, variant, run).evaluation.cohort
    terminal.console().print(tables.ablation_table(rows))
