"""A cohort's page: its scans, the most doubtful first, its distributions and its failures."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

import numpy as np

from lgeseg.analysis.quality import doubt
from lgeseg.reports import pages
from lgeseg.schemas.measures import TITLES

_BINS = 20
# Quartiles of fewer scans say little.
_LEAST_FOR_OUTLIERS = 8


@dataclass(frozen=True)
class Entry:
    name: str
    # Paths within the results folder.
    report: str
    picture: str
    values: Mapping[str, float | None]
    flags: Sequence[str]
    confidence: float | None
    rv_roughness: float | None
    review: str
    # Whether a person is known to have looked at it.
    reviewed: bool
    model: str
    licence: str = ""

    @property
    def place(self) -> tuple[bool, float, str]:
        return self.reviewed, -doubt(self.confidence, self.rv_roughness, self.flags), self.name

    @property
    def reason(self) -> str:
        """For its place, besides its flags."""
        signs = {"confidence": self.confidence, "RV roughness": self.rv_roughness}
        return ", ".join(
            f"{sign} {value:.2f}" for sign, value in signs.items() if value is not None
        )


@dataclass(frozen=True)
class _Distribution:
    title: str
    least: float
    median: float
    most: float
    # Of the histogram's bars, and of each outlier's place below it, from 0 to 1.
    heights: list[float]
    outliers: list[tuple[str, float, float]]


def index_page(entries: Sequence[Entry], failed: Sequence[tuple[str, str]]) -> bytes:
    """`failed` holds the name of each scan that gave no result, and the reason."""
    entries = sorted(entries, key=lambda entry: entry.place)
    distributions = {key: own for key in TITLES if (own := _distribution(entries, key))}
    outliers = [{name for name, *_ in own.outliers} for own in distributions.values()]
    rows = [
        {
            "name": entry.name,
            "quoted": shlex.quote(entry.name),
            "report": quote(entry.report),
            "picture": quote(entry.picture),
            "values": [entry.values[key] for key in distributions],
            "outliers": [place for place, names in enumerate(outliers) if entry.name in names],
            "flags": entry.flags,
            "reason": entry.reason,
            "review": entry.review,
            "model": entry.model,
        }
        for entry in entries
    ]
    page = pages.render(
        "index_page.html",
        rows=rows,
        titles=[own.title for own in distributions.values()],
        distributions=distributions.values(),
        flagged=sum(bool(entry.flags) for entry in entries),
        reviewed=sum(entry.reviewed for entry in entries),
        licences=sorted({entry.licence for entry in entries} - {""}),
        failed=failed,
    )
    return pages.sealed(page)


def _distribution(entries: Sequence[Entry], key: str) -> _Distribution | None:
    known = {e.name: value for e in entries if (value := e.values[key]) is not None}
    if not known:
        return None
    values = list(known.values())
    least, lower, median, upper, most = np.percentile(values, (0, 25, 50, 75, 100)).tolist()
    counts, _ = np.histogram(values, _BINS)
    # Tukey's fences. Where most hearts have none, as with MVO, to have any is no outlier.
    has_spread = len(values) >= _LEAST_FOR_OUTLIERS and upper > lower
    reach = 1.5 * (upper - lower) if has_spread else np.inf
    outliers = [
        (name, value, round((value - least) / (most - least), 3))
        for name, value in known.items()
        if not lower - reach <= value <= upper + reach
    ]
    heights = (counts / counts.max()).round(3).tolist()
    return _Distribution(TITLES[key], least, median, most, heights, outliers)
