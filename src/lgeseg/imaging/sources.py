"""Where a scan lies, and what a search for scans found."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from lgeseg.imaging import dicom, nifti, volume_files
from lgeseg.schemas.errors import InputError


class ScanSource(BaseModel):
    """One scan that has been found but not read. Its JSON finds it again from any folder."""

    model_config = ConfigDict(frozen=True)

    # The absolute path of its file, or of the folder that its DICOM images lie in or below.
    path: Path
    # For its results. It need not be unique; the qualifier tells a folder's scans apart.
    name: str
    qualifier: str = ""
    # What `--series` and `--phase` call it.
    series: int | None = None
    phase: int | None = None
    # Of DICOM: each slice's file, from that folder, and the index of its frame in the file.
    images: tuple[tuple[str, int], ...] = ()
    # Its series' number and description, and the like.
    title: str = ""
    # What was chosen on the user's behalf.
    note: str = ""
    # Why it would have been passed over, had the user not asked for it.
    doubt: str = ""

    def read(self) -> nifti.NiftiVolume:
        if self.images:
            return dicom.read_stack([(str(p), index) for p, index in self.files], str(self.path))
        return volume_files.read_scan(self.path, self.phase)

    def digest(self) -> str:
        """Of its content, wherever that lies and whatever it is called."""
        if volume_files.is_detached(self.path):
            scan = self.read()
            return hashlib.sha256(scan.header.binaryblock + scan.voxels.tobytes()).hexdigest()
        files = self.files or [(self.path, (self.phase or 1) - 1)]
        hashed = hashlib.sha256(repr([index for _, index in files]).encode())
        for path in dict.fromkeys(path for path, _ in files):
            try:
                with path.open("rb") as file:
                    hashed.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise InputError(f"{path} cannot be read: {error.strerror}.") from None
        return hashed.hexdigest()

    @property
    def files(self) -> list[tuple[Path, int]]:
        folder = self.path.parent if self.path.is_file() else self.path
        return [(folder / name, index) for name, index in self.images]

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
    # Studies whose every series was passed over.
    without_lge: list[Remark] = field(default_factory=list)
    # The user must choose, or mend something: each is a result that is missing.
    undecided: list[Remark] = field(default_factory=list)
    # The DICOM SEG files among what was passed over.
    segmentations: list[Path] = field(default_factory=list)
