"""The command that shows which scans `predict` would take."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument

from lgeseg.cli.options import Json, Phase, Series

if TYPE_CHECKING:
    from lgeseg.imaging.sources import Remark, Search

commands = typer.Typer()


@commands.command()
def scans(
    paths: Annotated[list[Path], Argument(help="Scan files, or folders such as a PACS export.")],
    series: Series = None,
    phase: Phase = None,
    as_json: Json = False,
) -> None:
    """List the stacks that predict would take, and why it would pass over the rest."""
    from lgeseg.cli import terminal
    from lgeseg.imaging.search import find_scans
    from lgeseg.schemas.errors import InputError

    with terminal.showing_progress(terminal.console(sys.stderr)) as show:
        search = find_scans(paths, series, phase, show)
    typer.echo(json.dumps(_as_json(search), indent=2) if as_json else "\n".join(_lines(search)))
    raise typer.Exit(InputError.exit_status if search.undecided else 0)


def _lines(search: "Search") -> list[str]:
    """What matters most comes last, where a long listing leaves it on the screen."""
    lines = []
    if search.passed_over:
        lines.append("Passed over:")
        for remark in search.passed_over:
            lines.append(f"  {remark.subject or remark.path}: {remark.reason}")
            if remark.subject:
                lines += [f"      {own}" for own in remark.candidates or [remark.path]]
    if search.without_lge:
        lines += ["Studies with no LGE stack:", *(f"  {own}" for own in search.without_lge)]
    if search.scans:
        lines.append("To segment:")
        for scan in search.scans:
            lines.append(f"  {scan.name}: {scan.title or scan.path}")
            details = (scan.title and scan.path, scan.note, scan.doubt)
            lines += [f"      {detail}" for detail in details if detail]
    if search.undecided:
        lines.append("Needing a choice or a repair:")
        lines += [f"  {own}".replace("\n", "\n    ") for own in search.undecided]
    counts = len(search.scans), len(search.passed_over), len(search.undecided)
    return [
        *lines,
        "{} to segment, {} passed over, {} needing a choice or a repair.".format(*counts),
    ]


def _as_json(search: "Search") -> dict[str, Any]:
    def remarks(own: "list[Remark]") -> list[dict[str, Any]]:
        return [vars(remark) | {"path": str(remark.path)} for remark in own]

    return {
        "scans": [scan.model_dump() | {"path": str(scan.path)} for scan in search.scans],
        "passed_over": remarks(search.passed_over),
        "without_lge": remarks(search.without_lge),
        "undecided": remarks(search.undecided),
    }
