"""The command line. Commands import what they need as they run, so that `--help` is instant."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from lgeseg.schemas.errors import LgesegError

app = typer.Typer(
    help="Segments the ventricles and myocardium in LGE cardiac MRI. Research software; "
    "not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[list[Path], typer.Argument(help="Folders of labelled scans, or CSV manifests.")]
AdaptOn = Annotated[
    str,
    typer.Option(
        metavar="PATIENT,...",
        help="LGE patients to fine-tune on; the other labelled ones are the test set. "
        "Without it, the split is drawn by seed.",
    ),
]
RecipeName = Annotated[str, typer.Option(help="default, or paper for the published method.")]
ConfigFile = Annotated[Path | None, typer.Option(help="A TOML file of settings.")]
Folds = Annotated[
    int | None,
    typer.Option(help="Cross-validate over the adaptation patients, and push the ensemble."),
]
Seed = Annotated[int | None, typer.Option(help="Fixes the split, the weights and the augmentation.")]


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


@app.command()
def setup() -> None:
    """Add the TFX pipeline to this virtual environment."""
    from lgeseg.installer import set_up

    set_up(typer.echo)


@app.command()
def demo(out: Annotated[Path, typer.Option(help="The folder to work in.")] = Path("lgeseg-demo")) -> None:
    """Train, evaluate, push and predict on a generated phantom cohort."""
    from lgeseg.demo import run_demo

    raise typer.Exit(0 if run_demo(out) else 1)


@app.command()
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
    from lgeseg.schemas.config import load_config

    plan = make_plan(data, _names(adapt_on), load_config(recipe, config, folds=folds, seed=seed))
    screen = terminal.console()
    if plan.entries or plan.unlabelled:
        screen.print(tables.scan_table(plan))
        tables.print_split(screen, plan)
    for shortfall in plan.shortfalls:
        screen.print(f"Not enough to train on. {shortfall}")
    plan.require_sound()
    screen.print("No problems were found in these files.")


@app.command()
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
    plan = training.checked_plan(data, _names(adapt_on), settings)
    run = RunFolder(out.resolve())
    outcome = training.run_pipeline(plan, settings, run)
    training.print_outcome(outcome, settings)
    if not outcome.pushed:
        training.print_next("--logdir", run.artifacts, program="tensorboard")
        raise typer.Exit(1)
    training.print_next("predict", "NEW_SCANS", "--model", out, "--out", "masks")


@app.command()
def predict(
    scans: Annotated[list[Path], typer.Argument(help="LGE scans, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The folder for <scan name>_seg.nii.gz.")],
    model: Annotated[Path, typer.Option(help="A run folder or a SavedModel.")],
) -> None:
    """Segment LGE scans."""
    from lgeseg.prediction import predict_files

    predict_files(scans, out, model)


@app.command()
def evaluate(
    predicted: Annotated[Path, typer.Argument(help="A mask, or a folder of masks.")],
    true: Annotated[Path, typer.Argument(help="The true mask, or a folder of them.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    values: Annotated[
        str, typer.Option(help="The true masks' values: acdc, emidec, or as in myo=1,lv=2,rv=3.")
    ] = "",
    predicted_values: Annotated[
        str, typer.Option(help="The predictions' values, where they differ.")
    ] = "",
) -> None:
    """Score masks: Dice, Jaccard, HD, HD95 and ASD."""
    from lgeseg import tables, terminal
    from lgeseg.analysis.compare import compare_files
    from lgeseg.analysis.scores import average
    from lgeseg.imaging.inputs import pair_masks
    from lgeseg.imaging.masks import parse_values

    given = [parse_values(text) if text else None for text in (values, predicted_values)]
    pairs = pair_masks(predicted, true)
    for mask in pairs.unpaired:
        typer.echo(f"Not scored, for it has no partner: {mask}", err=True)
    scans = {name: compare_files(*pair, *given) for name, pair in pairs.by_name.items()}
    mean = average(scans.values())
    if as_json:
        unpaired = [str(mask) for mask in pairs.unpaired]
        typer.echo(json.dumps({"mean": mean, "scans": scans, "unpaired": unpaired}, indent=2))
        return
    screen = terminal.console()
    if len(scans) > 1:
        screen.print(tables.dice_table(scans))
        screen.print(f"Mean over the {len(scans)} scans:")
    screen.print(tables.score_table(mean))


def main() -> None:
    try:
        app()
    except LgesegError as error:
        typer.echo(error, err=True)
        sys.exit(error.exit_status)
    except OSError as error:
        typer.echo(f"{error.filename or 'lgeseg'}: {error.strerror or error}", err=True)
        sys.exit(1)
