"""A results folder on disk: its records, its lock, and how a result is written to it."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from lgeseg.results.outputs import MASKS, Contents, Output
from lgeseg.results.record import FORMAT_VERSION, Digests, Failure, Record
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.files import write_atomically

RECORDS = "lgeseg-records"
_FAILURES_FILE = f"{RECORDS}/failures"
_FAILURES = TypeAdapter(list[Failure])
# Every release ends its pages with this.
_PAGE_MARK = b"Made by lgeseg, which is research software"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def record_file(name: str) -> str:
    """Names that differ only in letter case share one, as their masks do on macOS and Windows."""
    return f"{RECORDS}/{name.casefold()}.json"


def picture_file(name: str) -> str:
    return f"{RECORDS}/{name.casefold()}.jpg"


class ResultsFolder:
    """Whatever writes to it holds `lock`, so that several calls can share one folder."""

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(f"{root} is a file. Results go in a folder.")
        self.root = root
        self._lock = FileLock(root / RECORDS / "lock")
        self._parsed: dict[str, tuple[bytes, Record]] = {}

    @property
    def lock(self) -> FileLock:
        (self.root / RECORDS).mkdir(parents=True, exist_ok=True)
        return self._lock

    def record(self, name: str) -> Record | None:
        return self._read(self.root / record_file(name))

    def records(self) -> list[Record]:
        folder = self.root / RECORDS
        names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208
        found = (self._read(folder / n) for n in names if n.endswith(".json") and n[:2] != "._")
        return [record for record in found if record]

    def _read(self, path: Path) -> Record | None:
        """A damaged record is as good as none: its masks then count as corrected."""
        try:
            content = path.read_bytes()
            if self._parsed.get(path.name, (None,))[0] != content:
                self._parsed[path.name] = content, Record.model_validate(json.loads(content))
        except (FileNotFoundError, ValueError):
            return None
        record = self._parsed[path.name][1]
        if record.format_version > FORMAT_VERSION:
            raise InputError(f"{path} is from a later release. Upgrade lgeseg to use this folder.")
        return record

    def digests(self, name: str, outputs: Iterable[Output] = (*MASKS, Output.REMOTE)) -> Digests:
        paths = {output: output.path(self.root, name) for output in outputs}
        return {output: digest(p.read_bytes()) for output, p in paths.items() if p.is_file()}

    def has_own_report(self, name: str) -> bool:
        report = Output.REPORT.path(self.root, name)
        return report.is_file() and _PAGE_MARK in report.read_bytes()

    def protected(self, record: Record) -> set[Output]:
        """The files that lgeseg did not write, or that have changed since."""
        found = {o for o, d in self.digests(record.name, Output).items() if not record.wrote(o, d)}
        if Output.REPORT not in record.written and self.has_own_report(record.name):
            found.discard(Output.REPORT)
        return found

    def save(self, record: Record) -> None:
        write_atomically(self.root / record_file(record.name), _json(record.model_dump()))

    def write(self, interim: Record, final: Record, contents: Contents) -> Record:
        """Replaces or removes the files in `contents`. After a kill, `interim` is the record."""
        now = self.digests(final.name, Output)
        own = {output: d for output, d in now.items() if interim.wrote(output, d)}
        new = {output: digest(c) for output, c in contents.items() if c is not None}
        # What a person changed keeps the digest that lgeseg wrote, which is how the change shows.
        written = interim.written | own
        self.save(interim.model_copy(update={"written": written, "pending": new}))
        for output, content in contents.items():
            path = output.path(self.root, final.name)
            if content is None:
                path.unlink(missing_ok=True)
            elif now.get(output) != new[output]:
                write_atomically(path, content)
        written, measured = (
            {o: d for o, d in digests.items() if o not in contents} | new
            for digests in (written, final.measured)
        )
        measured = {o: d for o, d in measured.items() if o in (*MASKS, Output.REMOTE)}
        final = final.model_copy(update={"written": written, "pending": {}, "measured": measured})
        self.save(final)
        return final

    def failures(self) -> list[Failure]:
        try:
            return _FAILURES.validate_python(json.loads((self.root / _FAILURES_FILE).read_bytes()))
        except (FileNotFoundError, ValueError):
            return []

    def note_failures(self, searched: Iterable[Path], failures: Sequence[Failure]) -> None:
        """They replace those that were met in the same places before."""
        tried = {path.absolute() for path in searched}
        around = {parent for path in tried for parent in path.parents}

        def still_stands(place: Path) -> bool:
            return place.exists() and place not in around and not tried & {place, *place.parents}

        with self.lock:
            before = self.failures()
            now = [one for one in before if still_stands(Path(one.place))] + list(failures)
            if now != before:
                write_atomically(self.root / _FAILURES_FILE, _json(_FAILURES.dump_python(now)))


def _json(content: object) -> bytes:
    """pydantic's own writer refuses a path that is not valid text."""
    return json.dumps(content, default=os.fspath).encode()
