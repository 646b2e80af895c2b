"""What the API returns for one scan, and for a batch of them."""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Self

from lgeseg.reports.pages import INDEX_FILE
from lgeseg.results.outputs import Output
from lgeseg.results.record import Failure, Record, Review
from lgeseg.results.table import TABLE_FILE
from lgeseg.schemas.errors import InputError, LgesegError
from lgeseg.schemas.labels import MaskValues
from lgeseg.schemas.measures import Measures


class Action(StrEnum):
    """What a call did about a result."""

    MADE = "made"
    REPLACED = "replaced"
    # The same model and settings had made it.
    SKIPPED = "skipped"
    # A person had corrected or accepted it.
    KEPT = "kept"
    # Its masks had been edited since they were last measured.
    UPDATED = "updated"


@dataclass(frozen=True)
class Result:
    name: str
    action: Action
    review: Review
    measures: Measures
    mask: Path
    # None where scar or MVO is not known.
    scar: Path | None
    mvo: Path | None
    report: Path
    mask_values: MaskValues
    model: str
    confidence: float | None
    # What was replaced or left alone, in words.
    remark: str = ""

    @classmethod
    def of(cls, record: Record, folder: Path, action: Action, remark: str = "") -> Self:
        assert record.measures
        paths = {output: output.path(folder, record.name) for output in Output}
        return cls(
            name=record.name,
            action=action,
            review=record.review,
            measures=record.measures,
            mask=paths[Output.MASK],
            scar=paths[Output.SCAR] if Output.SCAR in record.measured else None,
            mvo=paths[Output.MVO] if Output.MVO in record.measured else None,
            report=paths[Output.REPORT],
            mask_values=record.mask_values,
            model=record.provenance.model,
            confidence=record.confidence,
            remark=remark,
        )

    def __str__(self) -> str:
        remarks = "; ".join(filter(None, (self.remark, *self.measures.notes)))
        flags = "; ".join(self.measures.flags)
        parts = (str(self.mask), remarks and f"({remarks})", flags and f"CHECK: {flags}")
        return "  ".join(filter(None, parts))


@dataclass
class Batch:
    folder: Path
    results: list[Result] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    # The files and series that are not LGE scans, each with the reason.
    passed_over: list[str] = field(default_factory=list)
    # The studies that have none.
    without_lge: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The terms on which the model may be used, if it has any.
    licence: str = ""

    @property
    def table(self) -> Path:
        return self.folder / TABLE_FILE

    @property
    def index(self) -> Path:
        return self.folder / INDEX_FILE

    def measures_json(self) -> str:
        return json.dumps({one.name: one.measures.model_dump() for one in self.results}, indent=2)

    def require_complete(self) -> None:
        """If any scan failed, raises an error that lists them: an InputError if all were bad."""
        if self.failures:
            total = len(self.results) + len(self.failures)
            heading = f"{len(self.failures)} of {total} scans failed:"
            kind = InputError if all(one.bad_input for one in self.failures) else LgesegError
            raise kind("\n".join([heading, *(one.reason for one in self.failures)]))
