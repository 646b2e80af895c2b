"""A scan as a results folder meets it, and the names that its result may take."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import nibabel as nib
import numpy as np

from lgeseg.imaging import nifti
from lgeseg.imaging.dicom import DicomVolume
from lgeseg.imaging.dicom_names import holds_name
from lgeseg.imaging.inputs import ScanSource, read_scan, stem
from lgeseg.results.record import Record
from lgeseg.schemas.measures import Measures

# File systems allow 255 bytes, which leaves room for an ending and a digest.
_LONGEST_NAME_BYTES = 200


class Scan:
    """It is digested, and read, at most once, and only if need be."""

    def __init__(self, given: ScanSource | nib.Nifti1Image) -> None:
        self._given = given
        self.source = given if isinstance(given, ScanSource) else None
        if isinstance(given, ScanSource):
            self.name, self._parents = _fit(given.name), _parents(given)
        else:
            self.name, self._parents = _fit(stem(Path(given.get_filename() or "image"))), []
        # The folder's name that tells it from its namesakes in the same call.
        self._qualifier: str | None = None

    def __str__(self) -> str:
        return str(self.source or self.name)

    @cached_property
    def volume(self) -> nifti.NiftiVolume:
        return read_scan(self._given)

    @cached_property
    def digest(self) -> str:
        if self.source:
            return self.source.digest()
        hashed = hashlib.sha256(np.ascontiguousarray(self.volume.voxels).data)
        grid = self.volume.voxels.shape, self.volume.spacing_mm
        hashed.update(repr(grid).encode() + self.volume.header.get_best_affine().tobytes())
        return hashed.hexdigest()

    def release(self) -> None:
        """Frees the voxels. A batch holds on to its scans until it ends."""
        self.__dict__.pop("volume", None)

    def annotate(self, measures: Measures) -> None:
        """Adds what the search that found it had to say."""
        if source := self.source:
            measures.notes += _as_clauses(source.note)
            measures.flags += _as_clauses(source.doubt)

    def made(self, record: Record) -> bool:
        """Whether the record is of this scan, wherever it lay then, and however it was found."""
        same_name = record.scan_name == self.name
        return record.scan_digest == self.digest and (same_name or self.lies_with(record))

    def lies_with(self, record: Record) -> bool:
        return bool(self.source and record.source and self.source.path == record.source.path)

    def names(self, beside_namesake: bool) -> Iterator[str]:
        """The names that its result may take, best first. There is no end to them.

        `beside_namesake` says that its name is taken by a scan from the same file or folder.
        """
        if self._qualifier is None:
            yield self.name
        parent = self._qualifier or next(iter(self._parents), "")
        if parent and not beside_namesake and not self._names_patient(parent):
            yield _fit(f"{parent}_{self.name}")
        if self.source and self.source.qualifier:
            yield f"{self.name}_{self.source.qualifier}"
        yield f"{self.name}_{self.digest[:8]}"
        for number in range(2, 10**6):
            yield f"{self.name}_{self.digest[:8]}_{number}"

    def _names_patient(self, folder: str) -> bool:
        scan = self.volume
        return isinstance(scan, DicomVolume) and holds_name(folder, scan.frames[0].tags)


def tell_namesakes_apart(scans: Sequence[Scan]) -> None:
    """Namesakes are named after the nearest folders that differ, whatever their order."""
    by_name = defaultdict(list)
    for scan in scans:
        by_name[scan.name.casefold()].append(scan)
    for same in (group for group in by_name.values() if len(group) > 1):
        levels = zip(*(scan._parents for scan in same), strict=False)
        best = max(levels, key=lambda names: len(set(names)), default=())
        if len(set(best)) > 1:
            for scan, qualifier in zip(same, best, strict=True):
                scan._qualifier = qualifier


def _parents(source: ScanSource) -> list[str]:
    """Nearest first. None for a scan that is named after its patient's ID, and not its place."""
    path = source.path.parent.resolve() / source.path.name
    if not path.name.startswith(source.name):
        return []
    return [folder.name for folder in path.parents if folder.name]


def _as_clauses(sentences: str) -> list[str]:
    own = filter(None, sentences.removesuffix(".").split(". "))
    return [sentence[0].lower() + sentence[1:] for sentence in own]


def _fit(name: str) -> str:
    """A file's name need not be valid text, or short. A leading dot would hide the result."""
    return (
        name.encode(errors="replace")[:_LONGEST_NAME_BYTES].decode(errors="ignore").lstrip(".")
        or "scan"
    )
