"""The commands that use a model, or its masks."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lgeseg.cli.options import Json, Phase, Scar, Series, Values

commands = typer.Typer()


@commands.command()
def predict(
    scans: Annotated[list[Path], Argument(help="NIfTI files, DICOM series, or folders of them.")],
    out: Annotated[Path, Option(help="The folder for masks, reports and measurements.csv.")],
    model: Annotated[Path | None, Option(help="A run folder or a SavedModel.")] = None,
    server: Annotated[str | None, Option(metavar="HOST:PORT", help="Instead of --model.")] = None,
    version: Annotated[int | None, Option(help="The server's version of the model.")] = None,
    tls: Annotated[bool, Option("--tls", help="Reach the server over TLS.")] = False,
    tls_ca: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="The same, trusting this PEM file.")
    ] = None,
    timeout: Annotated[float, Option(min=0.1, help="Seconds to allow the server a scan.")] = 120,
    scar: Scar = "anchored",
    series: Series = None,
    phase: Phase = None,
) -> None:
    """Segment LGE scans, and measure them."""
    from lgeseg.api.prediction import predict_files
    from lgeseg.schemas.measures import ScarRule

    remote = {"server": server, "version": version, "tls": tls_ca or tls, "timeout_s": timeout}
    predict_files(scans, out, (series, phase), ScarRule(scar), model=model, **remote)


@commands.command()
def evaluate(
    predicted: Annotated[Path, Argument(help="A mask, or a folder of masks.")],
    true: Annotated[Path, Argument(help="The true mask, or a folder of them.")],
    as_json: Json = False,
    values: Values = "",
    predicted_values: Annotated[str, Option(help="The predictions' values, if they differ.")] = "",
) -> None:
    """Score masks: Dice, Jaccard, HD, HD95 and ASD."""
    from lgeseg.analysis.scores import average
    from lgeseg.api.evaluation import compare_files
    from lgeseg.cli import tables, terminal
    from lgeseg.cohorts.pairs import pair_masks
    from lgeseg.imaging.masks import parse_values

    given = [parse_values(text) if text else None for text in (values, predicted_values)]
    pairs = pair_masks(predicted, true)
    for mask in pairs.unpaired:
        typer.echo(f"Not scored, as it has no partner: {mask}", err=True)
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
    tables.print_scores(screen, mean)


@commands.command()
def measure(
    scan: Annotated[Path, Argument(help="A NIfTI file or a DICOM series.")],
    mask: Annotated[Path, Argument(help="Its mask, as NIfTI.")],
    as_json: Json = False,
    out: Annotated[Path | None, Option(help="A folder for the scar mask and the report.")] = None,
    values: Values = "",
    scar: Scar = "anchored",
    series: Series = None,
    phase: Phase = None,
) -> None:
    """Volumes, mass, scar and wall thickness, from any mask."""
    from lgeseg.api.prediction import measure_files
    from lgeseg.cli import tables, terminal
    from lgeseg.imaging.masks import parse_values
    from lgeseg.schemas.measures import ScarRule

    given = parse_values(values) if values else None
    measures = measure_files(scan, mask, out, (series, phase), ScarRule(scar), given)
    if as_json:
        typer.echo(measures.model_dump_json(indent=2))
    else:
        tables.print_measures(terminal.console(), measures)
