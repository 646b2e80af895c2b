"""Where a scan lies, and what a search for scans found."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from lgeseg.imaging import dicom, nifti
from lgeseg.imaging.folders import visible_files
from lgeseg.schemas.errors import InputError


class ScanSource(BaseModel):
    """One scan that has been found but not read. Its JSON finds it again from any folder."""

    model_config = ConfigDict(frozen=True)

    # The absolute path of its file, or of the folder that its DICOM images lie in or below.
    path: Path
    # For its results. It need not be unique.
    name: str
    series: int | None = None
    phase: int | None = None
    # What was chosen on the user's behalf.
    note: str = ""

    def read(self) -> nifti.NiftiVolume:
        if self.path.is_dir():
            return dicom.read_series(self.path, self.series, self.phase)
        return nifti.read_scan(self.path)

    def digest(self) -> str:
        """Of its content, wherever that lies and whatever it is called."""
        hashed = hashlib.sha256(f"{self.series}/{self.phase}".encode())
        for path in visible_files(self.path) if self.path.is_dir() else [self.path]:
            try:
                with path.open("rb") as file:
                    hashed.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise InputError(f"{path} cannot be read: {error.strerror}.") from None
        return hashed.hexdigest()

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Remark:
    """Why a file, a series or a study gave no scan."""

    path: Path
    reason: str
    # Which series or study is meant, where the path does not say.
    subject: str = ""
    # Each with the options that would choose it.
    candidates: tuple[str, ...] = ()

    def __str__(self) -> str:
        where = f"{self.path} ({self.subject})" if self.subject else self.path
        return "\n  ".join([f"{where}: {self.reason}", *self.candidates])


@dataclass
class Search:
    scans: list[ScanSource] = field(default_factory=list)
    # Not LGE scans. Nothing is wrong with these.
    passed_over: list[Remark] = field(default_factory=list)
    # The user must choose, or mend something: each is a result that is missing.
    undecided: list[Remark] = field(default_factory=list)
