"""The planes, frames, series and studies that an export is made of."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lgeseg.imaging import dicom_protocols as protocols
from lgeseg.imaging.dicom_tags import (
    Tags,
    frame_tags,
    has_functional_groups,
    is_image,
    number,
    numbers,
    read_tags,
)
from lgeseg.imaging.folders import folder_of
from lgeseg.schemas.errors import InputError


@dataclass(frozen=True, eq=False)
class Plane:
    """How an image's pixels run, in DICOM's patient coordinates."""

    along_row: NDArray[np.float64]
    down_column: NDArray[np.float64]
    normal: NDArray[np.float64]
    # Both are of rows, then columns.
    pixel_mm: tuple[float, ...]
    shape: tuple[int, int]

    @cached_property
    def to_centre(self) -> NDArray[np.float64]:
        height, width = ((n - 1) * mm for n, mm in zip(self.shape, self.pixel_mm, strict=True))
        return (self.down_column * height + self.along_row * width) / 2

    def is_parallel(self, other: "Plane", degrees: float) -> bool:
        return self is other or abs(_cosine(self.normal, other.normal)) >= _cos(degrees)

    def matches(self, other: "Plane") -> bool:
        """The same pixels, turned by a degree at most."""
        return self is other or (
            self.shape == other.shape
            and np.allclose(self.pixel_mm, other.pixel_mm, rtol=2e-3)
            and _cosine(self.along_row, other.along_row) >= _cos(1)
            and _cosine(self.down_column, other.down_column) >= _cos(1)
        )


def _cosine(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    return float(one @ other)


def _cos(degrees: float) -> float:
    return math.cos(math.radians(degrees))


def plane_of(tags: Tags) -> Plane | None:
    keywords = ("ImageOrientationPatient", "PixelSpacing", "Rows", "Columns")
    return _plane(*(tags.get(keyword, "") for keyword in keywords))


@lru_cache(maxsize=4096)
def _plane(orientation: str, spacing: str, rows: str, columns: str) -> Plane | None:
    cosines, pixel_mm = numbers(orientation), numbers(spacing)
    if len(cosines) != 6 or len(pixel_mm) != 2 or not (rows and columns):
        return None
    (a, b, c), (x, y, z) = cosines[:3], cosines[3:]
    axes = np.array([cosines[:3], cosines[3:], (b * z - c * y, c * x - a * z, a * y - b * x)])
    lengths = np.linalg.norm(axes, axis=1, keepdims=True)
    if np.abs(lengths - 1).max() > 0.02:
        return None
    along_row, down_column, normal = axes / lengths
    return Plane(along_row, down_column, normal, pixel_mm, (int(rows), int(columns)))


@dataclass(frozen=True, eq=False, slots=True)
class Frame:
    """One slice: a classic file, or a frame of an enhanced one."""

    path: str
    index: int
    tags: Tags
    position: tuple[float, ...]
    plane: Plane


def frames_of(path: str, tags: Tags) -> list[Frame]:
    """Those of a file's frames that say where they lie."""
    frames = []
    for index, own in enumerate(frame_tags(path, tags)):
        position = numbers(own.get("ImagePositionPatient", ""))
        if len(position) == 3 and (plane := plane_of(own)):
            frames.append(Frame(path, index, own, position, plane))
    return frames


@dataclass(eq=False)
class Series:
    # Of its first file.
    tags: Tags
    # With its tags, if it was parsed.
    files: dict[str, Tags | None] = field(default_factory=dict)
    # Whether its tags leave any of its files a chance of being LGE.
    hopeful: bool = False
    # A message for each file that is, or may be, a part of it.
    damage: list[str] = field(default_factory=list)

    @cached_property
    def frames(self) -> list[Frame]:
        frames = []
        for path, tags in self.files.items():
            try:
                tags = tags or read_tags(path)
                frames += (placed := frames_of(path, tags))
                original = is_image(tags) and protocols.is_original(tags)
                if original and not placed and not protocols.ruled_out(tags):
                    self.damage.append(f"{path} has no position, orientation or pixel spacing.")
            except (InputError, OSError) as error:
                self.damage.append(why_unreadable(error))
        return frames

    @property
    def has_slices(self) -> bool:
        """Unlike a screenshot, a report or a segmentation."""
        placed = "ImagePositionPatient" in self.tags or has_functional_groups(self.tags)
        return (placed or self.hopeful) and self.tags.get("Modality") != "SEG"

    @cached_property
    def folders(self) -> set[str]:
        return set(map(folder_of, self.files))

    @property
    def order(self) -> tuple[float, str]:
        return number(self.tags, "SeriesNumber"), self.tags.get("SeriesInstanceUID", "")

    def take(self, other: "Series") -> None:
        self.files |= other.files
        self.hopeful |= other.hopeful
        self.damage += other.damage


@dataclass(eq=False)
class Study:
    series: list[Series]

    @cached_property
    def scanned(self) -> list[Series]:
        """Without segmentations and reports, so that results kept in an export change nothing."""
        return [series for series in self.series if series.has_slices]

    @property
    def tags(self) -> Tags:
        return (self.scanned or self.series)[0].tags

    @cached_property
    def folder(self) -> Path:
        return common_folder(self.scanned or self.series)


def common_folder(series: Iterable[Series]) -> Path:
    return Path(os.path.commonpath([f"{own}{os.sep}" for s in series for own in s.folders]))


def why_unreadable(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.filename} cannot be read: {error.strerror}."
    return str(error)
