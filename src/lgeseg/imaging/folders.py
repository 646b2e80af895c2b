"""Walking a folder in the order that a person expects."""

import os
import re
from collections.abc import Iterator
from pathlib import Path


def visible_files(folder: Path) -> Iterator[Path]:
    """Every file below a folder, in natural order, without what operating systems leave behind."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        shown = (name for name in folders if name[0] != "." and name != "__MACOSX")
        folders[:] = sorted(shown, key=natural_order)
        yield from (Path(parent, n) for n in sorted(names, key=natural_order) if n[0] != ".")


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts patient2 before patient10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]
