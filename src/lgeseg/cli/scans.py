"""The command that shows which scans `predict` would take."""

import typer

commands = typer.Typer()
