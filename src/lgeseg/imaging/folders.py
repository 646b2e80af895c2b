"""Walking a folder in the order that a person expects."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

_NUMBER = re.compile(r"(\d+)")


def visible_files(folder: Path) -> Iterator[Path]:
    """Every file below a folder, in natural order, without what operating systems leave behind."""
    return map(Path, walk(folder))


def walk(folder: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[str]:
    """`visible_files` as strings, which cost far less. Links are followed, to each folder once."""
    entered: set[tuple[int, int]] = set()
    # Links wait their turn, so that a folder is known by its own name if it has one.
    pending, links = [str(folder)], list[str]()
    while pending or links:
        parent = pending.pop() if pending else links.pop(0)
        try:
            status = Path(parent).stat()
            if status.st_ino and (status.st_dev, status.st_ino) in entered:
                continue
            entered.add((status.st_dev, status.st_ino))
            with os.scandir(parent) as listing:
                entries = [e for e in listing if e.name[0] != "." and e.name != "__MACOSX"]
        except OSError as error:
            if on_error:
                on_error(error)
            continue
        below = []
        for entry in sorted(entries, key=lambda entry: natural_order(entry.name)):
            if entry.is_symlink():
                target = Path(entry.path)
                if target.is_dir():
                    links.append(entry.path)
                elif target.is_file() or not target.exists():  # a broken link is worth a word
                    yield entry.path
            elif entry.is_dir():
                below.append(entry.path)
            elif entry.is_file():  # opening a pipe would never return
                yield entry.path
        pending += reversed(below)


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts patient2 before patient10."""
    return [int(part) if i % 2 else part for i, part in enumerate(_NUMBER.split(name))]


def folder_of(path: str) -> str:
    return path.rpartition(os.sep)[0]
