"""`measurements.csv`: a row for each record, with the rows and columns that the user has added."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from lgeseg.analysis.segments import RINGS
from lgeseg.results.folder import record_file
from lgeseg.results.record import Record
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.files import write_atomically
from lgeseg.schemas.measures import SIZES

TABLE_FILE = "measurements.csv"
_BY_SEGMENT = ("thickness_mm", "scar_percent", "transmurality_percent")
_SEGMENTS = range(1, 1 + sum(map(len, RINGS.values())))
_FIRST_NUMBERS = (*SIZES, "scar_g", "scar_percent")
# Release 0.1's columns. Later ones follow them, so that these stay in their places.
_FIRST = [
    *("scan", *_FIRST_NUMBERS, "scar_rule", "flags", "absent"),
    *(f"aha{number}_{key}" for key in _BY_SEGMENT for number in _SEGMENTS),
]
_LATER = [
    *("mvo_g", "grey_zone_g", "scar_source", "scar_sd", "remote_region", "confidence"),
    *("review", "model", "lgeseg_version", "remarks", "record"),
]
COLUMNS = _FIRST + _LATER
# Spreadsheets need the byte-order mark to read UTF-8.
_ENCODING = "utf-8-sig"
_FORMULA_STARTS = tuple("=+-@\t\r'")


@dataclass
class Table:
    # Each row holds `COLUMNS`, and then the user's own.
    added_columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)

    def without_record(self) -> dict[str, dict[str, str]]:
        """By their scan's name."""
        rows = (row for row in self.rows if row[0] and not row[len(COLUMNS) - 1])
        return {_as_name(row[0]): dict(zip(COLUMNS, row, strict=False)) for row in rows}

    def update(self, records: Iterable[Record]) -> None:
        """Rows keep their order. `record` finds one whose name a spreadsheet has mangled."""
        places: dict[str, list[str]] = {}
        for row in reversed(self.rows):
            places[row[len(COLUMNS) - 1] or record_file(_as_name(row[0]))] = row
        for record in records:
            if (own := places.get(record_file(record.name))) is None:
                self.rows.append(own := [""] * (len(COLUMNS) + len(self.added_columns)))
            own[: len(COLUMNS)] = _cells(record)

    def write(self, folder: Path) -> None:
        text = io.StringIO()
        csv.writer(text).writerows([COLUMNS + self.added_columns, *self.rows])
        content, path = text.getvalue().encode(_ENCODING), folder / TABLE_FILE
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content)


def read_table(folder: Path) -> Table:
    """It may have been sorted, added to and saved again by a spreadsheet."""
    path = folder / TABLE_FILE
    try:
        text = path.read_bytes().decode(_ENCODING) if path.exists() else ""
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
        header, *rows = [row for row in lines if any(row)] or [COLUMNS]
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8. Save it again as "CSV UTF-8".') from None
    except csv.Error as error:
        raise InputError(f"{path} is damaged at line {lines.line_num}: {error}.") from None
    if "scan" not in header or not {*header} & {*COLUMNS[1:]}:
        raise InputError(f"{path} is not lgeseg's table. Move it, or choose another folder.")

    width = max(map(len, (header, *rows)))
    header = header + [""] * (width - len(header))
    # In a table from before the later columns, one that has such a name is the user's.
    known = COLUMNS if {"record", "lgeseg_version"} & {*header} else _FIRST
    ours = [header.index(c) if c in known and c in header else width for c in COLUMNS]
    theirs = [index for index in range(width) if index not in ours]
    added = [f"{header[i]} (yours)" if header[i] in COLUMNS else header[i] for i in theirs]
    order, padded = ours + theirs, (row + [""] * (width + 1 - len(row)) for row in rows)
    return Table(added, [[row[index] for index in order] for row in padded])


def number_in(cell: str) -> float | None:
    """Some spreadsheets save a decimal comma."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _cells(record: Record) -> list[str]:
    measures = record.measures
    assert measures

    def numbers(values: Iterable[float | None]) -> list[str]:
        return ["" if value is None else f"{value:.2f}" for value in values]

    by_segment = [getattr(one, key) for key in _BY_SEGMENT for one in measures.segments or ()]
    return [
        _as_text(record.name),
        *numbers(getattr(measures, key) for key in _FIRST_NUMBERS),
        measures.scar_rule or "",
        "; ".join(measures.flags),
        "; ".join(f"{key}: {reason}" for key, reason in measures.absent.items()),
        *numbers(by_segment or [None] * len(_BY_SEGMENT) * len(_SEGMENTS)),
        *numbers((measures.mvo_g, measures.grey_zone_g)),
        measures.scar_source,
        f"{measures.scar_sd:g}" if measures.scar_sd else "",
        measures.remote_region or "",
        "" if record.confidence is None else f"{record.confidence:.3f}",
        record.review,
        record.provenance.model,
        record.provenance.version,
        _as_text("; ".join(measures.notes)),
        record_file(record.name),
    ]


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def _as_name(cell: str) -> str:
    return cell[1:] if _as_text(cell[1:]) == cell else cell
