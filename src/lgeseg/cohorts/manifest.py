"""A cohort listed in a CSV file, as a spreadsheet saves it."""

import csv
import io
import itertools
import unicodedata
from pathlib import Path

from lgeseg.cohorts.case import Case, Found, named_sequence
from lgeseg.imaging.inputs import ScanSource, find_scan
from lgeseg.imaging.masks import parse_values
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.features import Split
from lgeseg.schemas.sequence import Sequence

_REQUIRED = ("patient", "sequence", "image", "mask")
_OPTIONAL = ("split", "mask_values", "series", "phase")
_END = "\0end"


def read_manifest(path: Path) -> Found:
    header, rows = _table(path)
    found = Found()
    for line, cells in rows:
        if not any(cells) or [_column(cell) for cell in cells] == header:
            continue
        try:
            if any(cells[len(header) :]):
                raise InputError("it has more cells than the header. Put a name in quotes?")
            found.cases.append(_case(dict(zip(header, cells, strict=False)), path.parent))
        except InputError as error:
            found.problems.append(f"{path}, line {line}: {error}")
    found.problems += [f"{path}: {problem}" for problem in _near_namesakes(found.cases)]
    return found


def _near_namesakes(cases: list[Case]) -> list[str]:
    """One patient typed in two ways could end up on both sides of the split."""
    first: dict[str, str] = {}
    problems = []
    for name in dict.fromkeys(case.patient for case in cases):
        plain = "".join(unicodedata.normalize("NFKC", name).casefold().split())
        if first.setdefault(plain, name) != name:
            problems.append(
                f"are {first[plain]!r} and {name!r} one patient? If so, spell them alike."
            )
    return problems


def _table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The first row that names the required columns, and the numbered rows below it."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t":
            # A quotation mark that is never closed would swallow this last row too.
            lines = io.StringIO(f"{text}\n{_END}")
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
            for index, (_, cells) in enumerate(rows):
                header = [_column(cell) for cell in cells]
                if set(_REQUIRED) <= set(header):
                    if twice := [name for name in _REQUIRED + _OPTIONAL if header.count(name) > 1]:
                        raise InputError(f"{path} has two columns named {twice[0]}.")
                    _require_closed_quotes(rows[index:], delimiter, path)
                    return header, rows[index + 1 : -1]
    except csv.Error:
        raise InputError(
            f"{path} is not CSV, or has a quotation mark that is never closed."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    raise InputError(f"{path} has no header row with the columns {', '.join(_REQUIRED)}.")


def _require_closed_quotes(rows: list[tuple[int, list[str]]], delimiter: str, path: Path) -> None:
    """A cell that runs on over lines that look like rows has taken them in, wherever it ends."""
    for (above, _), (_, cells) in itertools.pairwise(rows):
        for line in (line for cell in cells for line in cell.split("\n")[1:]):
            parts = line.split(delimiter)
            if line == _END or (
                len(parts) >= len(_REQUIRED) - 1 and any(map(named_sequence, parts))
            ):
                raise InputError(
                    f"{path}, line {above + 1}: a quotation mark opens a cell and is not closed "
                    "there, so the rows below would be lost. Close it or remove it."
                )


def _column(cell: str) -> str:
    return "_".join(cell.lower().split())


def _case(row: dict[str, str], folder: Path) -> Case:
    if empty := [name for name in _REQUIRED[:3] if not row.get(name)]:
        raise InputError(f"it gives no {' and no '.join(empty)}.")
    sequence = named_sequence(row["sequence"])
    if sequence is None:
        raise InputError(f"the sequence {row['sequence']!r} is none of {', '.join(Sequence)}.")
    split = row.get("split", "").lower()
    if split == "train":
        split = Split.ADAPT if sequence is Sequence.LGE else Split.SOURCE
    allowed = (Split.ADAPT, Split.TEST) if sequence is Sequence.LGE else (Split.SOURCE,)
    if split and split not in allowed:
        raise InputError(
            f"the split of a {sequence} scan is {' or '.join(allowed)}, not {split!r}."
        )
    if split and not row.get("mask"):
        raise InputError(f"a scan in the {split} split needs a mask.")

    def file(name: str) -> Path:
        return folder / Path(row[name].replace("\\", "/")).expanduser()

    image: Path | ScanSource = file("image")
    series, phase = (_count(row, name) for name in ("series", "phase"))
    if row.get("mask") and (series or phase):
        image = find_scan(file("image"), series, phase)
    return Case(
        row["patient"],
        sequence,
        image,
        file("mask") if row.get("mask") else None,
        parse_values(row["mask_values"]) if row.get("mask_values") else None,
        Split(split) if split else None,
    )


def _count(row: dict[str, str], name: str) -> int | None:
    """Text, such as a `phase` of ED, is the user's own note. Spreadsheets write 2 as 2.0."""
    try:
        number = float(row.get(name, "").replace(",", "."))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None
