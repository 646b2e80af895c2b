"""Sorts the files of an export into series and studies, reading as little of them as it can."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from lgeseg.imaging import dicom_protocols as protocols
from lgeseg.imaging.dicom_series import Series, Study, why_unreadable
from lgeseg.imaging.dicom_tags import (
    DamagedFileError,
    Tags,
    has_functional_groups,
    is_image,
    number,
    read_tags,
    starts_as_dicom,
)
from lgeseg.imaging.folders import folder_of

# The raw elements ImageType, SeriesDescription, SeriesInstanceUID and SeriesNumber, wherever they
# first appear. Files that agree in these with one that was ruled out need no parsing, and cines
# are most of an export.
_TELLING = [
    re.compile(re.escape(tag) + rb"....[ -~]*", re.DOTALL)
    for tag in (b"\10\0\10\0", b"\10\0\x3e\x10", b"\x20\0\x0e\0", b"\x20\0\x11\0")
]
_GLANCE_BYTES = 6144


class Catalogue:
    """Takes files in the order of a walk."""

    def __init__(self) -> None:
        self._series: dict[tuple[str, ...], Series] = {}
        self._ruled_out: dict[tuple[object, ...], Series] = {}
        # Each file that is DICOM or may once have been, with its series or its damage.
        self._walked: list[tuple[str, Series | DamagedFileError | OSError]] = []
        self.unreadable: dict[str, str] = {}

    def add(self, path: str) -> None:
        try:
            descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
            try:
                head = os.read(descriptor, _GLANCE_BYTES)
            finally:
                os.close(descriptor)
            if starts_as_dicom(head):
                self._add_dicom(path, head)
            elif not head.strip(b"\0") or path.lower().endswith((".dcm", ".ima")):
                raise DamagedFileError(path, {})
        except (DamagedFileError, OSError) as error:
            self.unreadable[path] = why_unreadable(error)
            self._walked.append((path, error.with_traceback(None)))

    def _add_dicom(self, path: str, head: bytes) -> None:
        telling = tuple(tuple(pattern.findall(head)) for pattern in _TELLING)
        if series := self._ruled_out.get(telling):
            series.files[path] = None
        else:
            tags = read_tags(path)
            if "Modality" not in tags and not is_image(tags):
                return  # such as a DICOMDIR, which lists what the walk finds anyway
            series_uid = tags.get("SeriesInstanceUID", "")
            key = (series_uid or folder_of(path), *_identity(tags))
            series = self._series.get(key) or self._series.setdefault(key, Series(tags))
            series.files[path] = tags
            # The UID that was glanced at may be one that the file only refers to.
            is_its_own = series_uid and telling[2] and series_uid.encode() in telling[2][-1]
            if is_image(tags) and not protocols.ruled_out(tags):
                series.hopeful |= "ImagePositionPatient" in tags or has_functional_groups(tags)
            elif is_its_own and not protocols.is_phase_or_imaginary(tags):
                self._ruled_out[telling] = series
        self._walked.append((path, series))

    def studies(self) -> list[Study]:
        self._blame()
        series = [own for one in _regrouped(self._series.values()) for own in _without_copies(one)]
        images: Counter[str] = Counter()
        for own in series:
            count = max(len(own.files), int(number(own.tags, "NumberOfFrames")))
            images[own.tags.get("StudyInstanceUID", "")] += count
        by_study = defaultdict(list)
        for own in series:
            study = own.tags.get("StudyInstanceUID", "")
            if not study or images[study] == 1:  # some anonymisers give each image its own
                study = (not study and own.tags.get("FrameOfReferenceUID")) or min(own.folders)
            by_study[own.tags.get("PatientID"), study].append(own)
        return [Study(sorted(own, key=lambda s: s.order)) for own in by_study.values()]

    def _blame(self) -> None:
        """A damaged file may be a stack's end slice, which no gap would betray."""
        if not self.unreadable:
            return
        by_uid = {s.tags.get("SeriesInstanceUID"): s for s in self._series.values()}
        peopled = {folder_of(path) for path, own in self._walked if isinstance(own, Series)}
        for walked in (self._walked, self._walked[::-1]):
            neighbour, series = "", None
            for path, own in walked:
                if isinstance(own, Series):
                    neighbour, series = path, own
                    continue
                tags = getattr(own, "tags", {})
                blamed = by_uid.get(tags.get("SeriesInstanceUID", "none"))
                near = folder_of(path) == folder_of(neighbour) or folder_of(path) not in peopled
                if not blamed and series and near and _could_be(path, tags, neighbour, series):
                    blamed = series
                if blamed and self.unreadable[path] not in blamed.damage[-50:]:
                    blamed.damage.append(self.unreadable[path])


def _identity(tags: Tags) -> tuple[str, ...]:
    return tuple(tags.get(k, "") for k in ("PatientID", "SeriesNumber", "SeriesDescription"))


def _could_be(path: str, tags: Tags, neighbour: str, series: Series) -> bool:
    """Whether what is left of a file agrees with the series of the file beside it."""
    if "SeriesDescription" in tags and protocols.family(tags) != protocols.family(series.tags):
        return False
    if tags.get("SOPClassUID") == series.tags.get("SOPClassUID") and "SOPClassUID" in tags:
        if folder_of(path) == folder_of(neighbour):
            return True
    elif len(tags) > 1:
        return False
    alike = re.sub(r"\d+", "0", path) == re.sub(r"\d+", "0", neighbour)
    return alike and (folder_of(path) == folder_of(neighbour) or len(series.files) == 1)


def _regrouped(series: Iterable[Series]) -> list[Series]:
    """Some anonymisers give each image a series UID of its own, and leave it its series' number."""
    kept: dict[object, Series] = {}
    for own in series:
        lone = len(own.files) == 1 and not has_functional_groups(own.tags)
        key = (folder_of(next(iter(own.files))), own.hopeful, *_identity(own.tags)) if lone else own
        if kept.setdefault(key, own) is not own:
            kept[key].take(own)
    return list(kept.values())


def _without_copies(series: Series) -> list[Series]:
    """A series that was copied to another folder may have been changed there, so it is another."""
    if not series.hopeful or len(series.folders) == 1:
        return [series]
    first: dict[object, str] = {}
    by_folder: dict[str, Series] = {}
    copied = False
    for path, tags in series.files.items():
        folder, known = folder_of(path), tags or series.tags
        by_folder.setdefault(folder, Series(known, {}, True, series.damage)).files[path] = tags
        copied |= bool(tags) and first.setdefault(tuple(known.items()), folder) != folder
    return list(by_folder.values()) if copied else [series]
