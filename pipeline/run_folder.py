"""Where a run keeps what it makes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from lgeseg.schemas.errors import InputError

_LOCK = ".lgeseg.lock"


@dataclass(frozen=True)
class RunFolder:
    root: Path
    # Runs that name one folder here train what they have in common only once.
    shared_checkpoints: Path | None = None

    @property
    def serving(self) -> Path:
        return self.root / "serving"

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    @property
    def checkpoints(self) -> Path:
        return self.shared_checkpoints or self.root / "checkpoints"

    @property
    def metadata(self) -> Path:
        return self.root / "metadata.sqlite"

    @property
    def scores(self) -> Path:
        return self.root / "scores.json"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def log(self) -> Path:
        return self.root / "lgeseg.log"

    @contextmanager
    def claimed(self, wait: bool = False) -> Iterator[None]:
        """Makes the folder, and keeps other runs out of it. The lock dies with the process."""
        # TensorFlow and Beam would read these as wildcards, and find no files.
        if wildcards := set(str(self.root)) & set("*?[]\\"):
            raise InputError(
                f"A run folder's path may not hold {' or '.join(wildcards)}: {self.root}"
            )
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.root / _LOCK, blocking=wait).acquire()
        except Timeout:
            raise InputError(
                f"Another run is using {self.root}. Wait, or choose another --out."
            ) from None
        with held:
            yield
