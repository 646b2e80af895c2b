"""The commands that use a model, or its masks."""

import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from lgeseg.cli.options import Json, Phase, Scar, Sd, Series, Values
from lgeseg.schemas.progress import OnProgress, Progress

if TYPE_CHECKING:
    from rich.console import Console

    from lgeseg.results.result import Batch

commands = typer.Typer()
_SEARCH_LINE_EVERY_S = 5


@commands.command()
def predict(
    scans: Annotated[list[Path], Argument(help="Scans, or folders that hold them at any depth.")],
    out: Annotated[Path, Option(help="The folder for masks, reports and measurements.csv.")],
    model: Annotated[
        Path | None, Option(help="A run folder or a SavedModel. By default, the ready model.")
    ] = None,
    server: Annotated[str | None, Option(metavar="HOST:PORT", help="Instead of --model.")] = None,
    version: Annotated[int | None, Option(help="The server's version of the model.")] = None,
    tls: Annotated[bool, Option("--tls", help="Reach the server over TLS.")] = False,
    tls_ca: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="The same, trusting this PEM file.")
    ] = None,
    timeout: Annotated[float, Option(min=0.1, help="Seconds to allow the server a scan.")] = 120,
    scar: Scar = None,
    sd: Sd = None,
    series: Series = None,
    phase: Phase = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Make every result again, even a corrected one.")
    ] = False,
) -> None:
    """Segment LGE scans, and measure them."""
    from lgeseg.api import prediction
    from lgeseg.cli import terminal

    with terminal.chatter_to(None) as screen:
        batch = prediction.predict(
            scans,
            out,
            model=model,
            server=server,
            version=version,
            tls=tls_ca or tls,
            timeout_s=timeout,
            scar=scar,
            sd=sd,
            series=series,
            phase=phase,
            overwrite=overwrite,
            on_progress=_predicting(screen, is_local=server is None),
        )
        for study in batch.without_lge:
            screen.print(study)
        if batch.passed_over:
            count = len(batch.passed_over)
            screen.print(f"Files or series passed over: {count}. `lgeseg scans` says why.")
        screen.print(f"Mask values: {batch.results[-1].mask_values}.")
        if batch.licence:
            screen.print(f"The model's licence: {batch.licence}")
        _conclude(screen, batch)


@commands.command()
def measure(
    scan: Annotated[Path, Argument(help="A scan, or a results folder to bring up to date.")],
    mask: Annotated[Path | None, Argument(help="The scan's mask.")] = None,
    as_json: Json = False,
    out: Annotated[Path | None, Option(help="A folder for the masks and the report.")] = None,
    values: Values = "",
    scar: Scar = None,
    sd: Sd = None,
    remote: Annotated[
        Path | None, Option(help="A mask of healthy muscle, for nsd or fwhm.")
    ] = None,
    series: Series = None,
    phase: Phase = None,
) -> None:
    """Volumes, mass, scar and wall thickness, from any mask or a folder's edited ones."""
    from lgeseg.api import measurement
    from lgeseg.cli import tables, terminal
    from lgeseg.schemas.measures import Measures

    screen = terminal.console()
    # Its overloads cannot know which of the two forms the user typed.
    either: Callable[..., Measures | Batch] = measurement.measure
    found = either(
        scan,
        mask,
        out=out,
        values=values,
        scar=scar,
        sd=sd,
        remote=remote,
        series=series,
        phase=phase,
        on_progress=None if as_json else partial(_line_for_a_result, screen),
    )
    if isinstance(found, Measures):
        if as_json:
            typer.echo(found.model_dump_json(indent=2))
        else:
            tables.print_measures(screen, found)
    elif as_json:
        typer.echo(found.measures_json())
        found.require_complete()
    else:
        screen.print(f"Measured again: {len(found.results) or 'nothing, as no mask has changed'}.")
        _conclude(screen, found)


@commands.command()
def accept(
    folder: Annotated[Path, Argument(help="A results folder.")],
    names: Annotated[list[str], Argument(help="Results' names, or any of their files.")],
    undo: Annotated[bool, Option("--undo", help="Take the acceptance back.")] = False,
) -> None:
    """Accept results as they are, so that they are kept and can be trained on."""
    from lgeseg.api import acceptance
    from lgeseg.cli import terminal

    screen, batch = terminal.console(), acceptance.accept(folder, names, undo=undo)
    for result in batch.results:
        screen.print(f"{result.name} is {result.review}.")
    _conclude(screen, batch)


@commands.command()
def evaluate(
    predicted: Annotated[Path, Argument(help="A mask, or a folder of masks.")],
    true: Annotated[Path, Argument(help="The true mask, or a folder of them.")],
    as_json: Json = False,
    values: Values = "",
    predicted_values: Annotated[str, Option(help="The predictions' values, if they differ.")] = "",
    report: Annotated[
        Path | None, Option(help="An HTML file to write, with Bland-Altman plots and ICCs.")
    ] = None,
) -> None:
    """Score masks: Dice, Jaccard, HD, HD95 and ASD, scar, and the agreement of measures."""
    from lgeseg.api import evaluation
    from lgeseg.cli import tables, terminal

    found = evaluation.evaluate(
        predicted, true, values=values, predicted_values=predicted_values, report=report
    )
    for note in (*(f"Not scored, as it has no partner: {m}" for m in found.unpaired), *found.notes):
        typer.echo(note, err=True)
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
    else:
        tables.print_comparison(terminal.console(), found)


def _predicting(screen: "Console", is_local: bool) -> OnProgress:
    from lgeseg.api.prediction import LOADING, SEGMENTING
    from lgeseg.environment.loading import uncollected, without_keras

    stage, shown = "", time.monotonic()

    def show(progress: Progress) -> None:
        nonlocal stage, shown
        stage = progress.stage or stage
        if stage == SEGMENTING:
            _line_for_a_result(screen, progress)
        elif stage == LOADING:
            with uncollected(), without_keras():
                import_module(f"lgeseg.serving.{'local_model' if is_local else 'client'}")
        elif time.monotonic() - shown > _SEARCH_LINE_EVERY_S:
            screen.print(f"Looking for scans: {progress.note}")
            shown = time.monotonic()

    return show


def _line_for_a_result(screen: "Console", progress: Progress) -> None:
    if progress.note:
        screen.print(str(progress))


def _conclude(screen: "Console", batch: "Batch") -> None:
    for note in batch.notes:
        screen.print(note)
    screen.print(f"Measures: {batch.table}. To review: {batch.index}")
    batch.require_complete()
