"""The command that serves a model."""

import logging
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

commands = typer.Typer()


@commands.command()
def serve(
    run: Annotated[
        Path | None, Argument(help="A run folder or a SavedModel; else the ready model.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535)] = 8500,
    host: Annotated[
        str, Option(help="Other machines can call only if this is changed.")
    ] = "127.0.0.1",
    queue: Annotated[int, Option(min=0, help="How many requests may wait.")] = 16,
) -> None:
    """Serve the ready model, or a run's newest, over TensorFlow Serving's gRPC API."""
    from lgeseg.cli import terminal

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
