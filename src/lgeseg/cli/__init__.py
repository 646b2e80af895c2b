"""The command line. Commands import what they need as they run, so that `--help` is instant."""

import io
import sys
from typing import Annotated

import typer

from lgeseg.cli import kubeflow, results, scans, serving, training
from lgeseg.schemas.errors import LgesegError
from lgeseg.schemas.version import VERSION

app = typer.Typer(
    help="Segments the ventricles, myocardium and scar in LGE cardiac MRI. Research software; "
    "not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (results, scans, training, serving):
    app.add_typer(group.commands)
app.add_typer(kubeflow.commands, name="kubeflow")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"lgeseg {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale lacks
    try:
        app()
    except LgesegError as error:
        typer.echo(error, err=True)
        sys.exit(error.exit_status)
    except OSError as error:
        typer.echo(f"{error.filename or 'lgeseg'}: {error.strerror or error}", err=True)
        sys.exit(1)
