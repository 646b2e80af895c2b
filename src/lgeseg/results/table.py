"""`measurements.csv`: a row for each scan."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from lgeseg.analysis.segments import RINGS
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.files import write_atomically
from lgeseg.schemas.measures import TITLES, Measures

TABLE_FILE = "measurements.csv"
_BY_SEGMENT = ("thickness_mm", "scar_percent", "transmurality_percent")
_SEGMENTS = range(1, 1 + sum(map(len, RINGS.values())))
_COLUMNS = [
    *("scan", *TITLES, "scar_rule", "flags", "absent"),
    *(f"aha{number}_{key}" for key in _BY_SEGMENT for number in _SEGMENTS),
]
# Spreadsheets need the byte-order mark to read UTF-8.
_ENCODING = "utf-8-sig"


class MeasurementTable:
    """Keeps the rows of other scans that an earlier `predict` wrote to the same folder."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / TABLE_FILE
        self._rows: dict[str, Mapping[str, str]] = {}
        if self.path.exists():
            reader = csv.DictReader(io.StringIO(self.path.read_text(_ENCODING, "replace")))
            if reader.fieldnames != _COLUMNS:
                raise InputError(
                    f"{self.path} is not as lgeseg wrote it. Move it, or change --out."
                )
            self._rows = {row["scan"]: row for row in reader}

    def add(self, scan: str, measures: Measures) -> None:
        numbers = {key: getattr(measures, key) for key in TITLES}
        for segment in measures.segments or ():
            numbers |= {f"aha{segment.number}_{key}": getattr(segment, key) for key in _BY_SEGMENT}
        self._rows[_as_text(scan)] = {
            "scan": _as_text(scan),
            "scar_rule": measures.scar_rule,
            "flags": "; ".join(measures.flags),
            "absent": "; ".join(f"{key}: {reason}" for key, reason in measures.absent.items()),
            **{key: f"{value:.2f}" for key, value in numbers.items() if value is not None},
        }
        text = io.StringIO()
        writer = csv.DictWriter(text, _COLUMNS, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(self._rows.values())
        write_atomically(self.path, text.getvalue().encode(_ENCODING, "replace"))


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    return f"'{cell}" if cell.lstrip(" ").startswith(tuple("=+-@\t\r'")) else cell
