"""The command line. Commands import what they need as they run, so that `--help` is instant."""

import io
import sys

import typer

from lgeseg import commands_kubeflow, commands_train, commands_use
from lgeseg.schemas.errors import LgesegError

app = typer.Typer(
    help="Segments the ventricles and myocardium in LGE cardiac MRI. Research software; "
    "not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(commands_train.commands)
app.add_typer(commands_use.commands)
app.add_typer(commands_kubeflow.commands, name="kubeflow")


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
