"""What a result knows of itself: its scan, its model, its settings and its files."""

import hashlib
from enum import StrEnum
from functools import cache
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from lgeseg.imaging.inputs import ScanSource
from lgeseg.results.outputs import MASKS, Output
from lgeseg.schemas.errors import InputError, LgesegError
from lgeseg.schemas.labels import MaskValues
from lgeseg.schemas.measures import DEFAULT_SD, Measures, ScarRule, ScarSource
from lgeseg.schemas.model_card import ModelCard
from lgeseg.schemas.version import VERSION

FORMAT_VERSION = 1
# The SHA-256 of each file that exists.
type Digests = dict[Output, str]


class Review(StrEnum):
    UNREVIEWED = "unreviewed"
    ACCEPTED = "accepted"
    CORRECTED = "corrected"


class ScarChoice(BaseModel):
    """With no rule, scar is the model's or the mask's; failing that, the default rule's."""

    model_config = ConfigDict(frozen=True)

    rule: ScarRule | None = None
    sd: float = DEFAULT_SD


class Provenance(BaseModel):
    """With the scan, all that decides a result."""

    model_config = ConfigDict(frozen=True)

    # A model, a mask that the user gave, or a release that kept no records.
    maker: Literal["model", "mask", "unknown"]
    # Of the model's card, or of the given mask's labels.
    digest: str = ""
    mask_path: str = ""
    licence: str = ""
    version: str = VERSION
    scar: ScarChoice = ScarChoice()

    @classmethod
    def of_model(cls, card: ModelCard, scar: ScarChoice) -> Self:
        digest = hashlib.sha256(card.model_dump_json().encode()).hexdigest()
        return cls(maker="model", digest=digest, licence=card.licence, scar=scar)

    @property
    def model(self) -> str:
        """As the table and the pages name it. No spreadsheet takes it for a number."""
        names = {"model": f"model-{self.digest[:12]}", "mask": "given mask"}
        return names.get(self.maker, "unknown")


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    # The name that the scan suggests, and its content's digest. Empty if the scan is unknown.
    scan_name: str = ""
    scan_digest: str = ""
    # None also for an image that was given in memory.
    source: ScanSource | None = None
    provenance: Provenance
    # The mask's value for background and for each structure.
    mask_table: tuple[int, ...]
    confidence: float | None = None
    scar_confidence: float | None = None
    # Flags that hold for as long as the mask is the model's own.
    warnings: list[str] = []
    # Of the scar mask as lgeseg wrote it.
    scar_source: ScarSource = ScarSource.RULE
    written: Digests = {}
    # Noted before the files are written, so that they are known as lgeseg's after a kill.
    pending: Digests = {}
    # The masks that `measures` describe.
    measured: Digests = {}
    # Masks that came with no record, but still match the row that was written with them.
    inherited: Digests = {}
    accepted: bool = False
    # None until all of the result has been written.
    measures: Measures | None = None

    @property
    def mask_values(self) -> MaskValues:
        return _values(self.mask_table)

    def wrote(self, output: Output, digest: str) -> bool:
        return digest in (self.written.get(output), self.pending.get(output))

    def edited(self, now: Digests) -> set[Output]:
        """The masks that lgeseg may not overwrite."""
        return {o for o in MASKS if o in now and not self.wrote(o, now[o])}

    def corrections(self, now: Digests) -> set[Output]:
        """Those of them that a person is known to have changed."""
        return {o for o in self.edited(now) if now[o] != self.inherited.get(o)}

    @property
    def review(self) -> Review:
        if self.edited(self.measured):
            return Review.CORRECTED
        return Review.ACCEPTED if self.accepted else Review.UNREVIEWED


@cache
def _values(table: tuple[int, ...]) -> MaskValues:
    """Checking them is slow, and a folder's thousands of records share a few."""
    return MaskValues.from_table(list(table))


class Failure(BaseModel):
    """A scan that gave no result."""

    name: str
    # The absolute path at which it was met.
    place: str
    reason: str
    bad_input: bool = True

    @classmethod
    def of(cls, name: str, place: str, error: Exception) -> Self:
        if isinstance(error, OSError):
            reason = f"{error.filename or place}: {error.strerror or error}"
        elif isinstance(error, LgesegError):
            reason = str(error) if name in str(error) else f"{place}: {error}"
        else:
            reason = f"{place} met a fault in lgeseg: {error!r}"
        return cls(name=name, place=place, reason=reason, bad_input=isinstance(error, InputError))
