"""The commands that use a model, or its masks."""

import json
import logging
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lgeseg.options import Json, Phase, Scar, Series, Values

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
    from lgeseg.prediction import predict_files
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
    from lgeseg import tables, terminal
    from lgeseg.analysis.compare import compare_files
    from lgeseg.analysis.scores import average
    from lgeseg.imaging.masks import parse_values
    from lgeseg.imaging.pairs import pair_masks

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
    screen.print(tables.score_table(mean))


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
    from lgeseg import tables, terminal
    from lgeseg.imaging.masks import parse_values
    from lgeseg.prediction import measure_files
    from lgeseg.schemas.measures import ScarRule

    given = parse_values(values) if values else None
    measures = measure_files(scan, mask, out, (series, phase), ScarRule(scar), given)
    if as_json:
        typer.echo(measures.model_dump_json(indent=2))
    else:
        tables.print_measures(terminal.console(), measures)


@commands.command()
def serve(
    run: Annotated[Path, Argument(help="A run folder.")],
    port: Annotated[int, Option(min=0, max=65535)] = 8500,
    host: Annotated[
        str, Option(help="Other machines can call only if this is changed.")
    ] = "127.0.0.1",
    queue: Annotated[int, Option(min=0, help="How many requests may wait.")] = 16,
) -> None:
    """Serve a run's newest model over TensorFlow Serving's gRPC API."""
    from lgeseg import terminal

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with terminal.chatter_to(None) as screen:
        from lgeseg.serving.server import Server
        from lgeseg.serving.versions import LOGGER

        LOGGER.addHandler(logging.StreamHandler(screen.file))
        server = Server(run, host, port, queue)
        screen.print(f"Listening on {server.address}")
        server.run_until(stop)
