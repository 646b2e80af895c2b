"""Puts a study's images together as stacks of slices."""

import filecmp
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_high

import numpy as np

from lgeseg.imaging import dicom_protocols as protocols
from lgeseg.imaging.dicom_grid import (
    ASIDE_MM,
    UNEVEN,
    centres_of,
    fit_grid,
    sideways_mm,
    usual_plane,
)
from lgeseg.imaging.dicom_series import Frame, Plane, Series
from lgeseg.imaging.dicom_tags import Tags, number
from lgeseg.schemas.errors import InputError

# Images that are further from parallel than this are of another view.
_SAME_VIEW_DEGREES = 10
# Of one protocol, between two parts of a stack.
_MOST_VIEWS = 8
# A series with as many slices is a stack by itself, and not one breath-hold's share of a stack.
WHOLE_SLICES = 5
# Trigger times wander by a few milliseconds between images of one cardiac phase.
_PHASE_GAP_MS = 10


@dataclass(eq=False)
class Stack:
    """One image for each slice, in order along the normal."""

    frames: list[Frame]
    series: list[Series]
    # How many images of this kind each slice has, and how many slices were acquired again.
    passes: int = 1
    repeats: int = 0
    flaw: str = ""

    @property
    def tags(self) -> Tags:
        return self.frames[0].tags

    @cached_property
    def plane(self) -> Plane:
        return usual_plane(self.frames)

    @property
    def depth_mm(self) -> float:
        return float(np.ptp(centres_of(self.frames) @ self.plane.normal))

    def problem(self) -> str:
        """Why it cannot be read, as far as its headers show."""
        if damage := [message for series in self.series for message in series.damage]:
            return damage[0]
        try:
            fit_grid(self.frames)
        except InputError as error:
            return self.flaw or str(error)
        return self.flaw


@dataclass(eq=False)
class _Piece:
    """The images of one kind and one view, from one series or several."""

    series: list[Series]
    frames: list[Frame] = field(default_factory=list)
    # The slices' depths in its first series that is a stack by itself.
    whole: list[float] = field(default_factory=list)

    @property
    def plane(self) -> Plane:
        return self.frames[0].plane

    def depths(self, plane: Plane) -> list[float]:
        return [depth for depth, _ in _places(self.frames, plane)]


def stacks_of(series: Iterable[Series]) -> list[Stack]:
    """The stacks that some series of one study make. Those of a series come in `--phase` order."""
    families: dict[object, list[_Piece]] = defaultdict(list)
    pieces = []
    for piece in itertools.chain.from_iterable(map(_pieces, series)):
        tags = piece.frames[0].tags
        relatives = families[protocols.family(tags), protocols.kind(tags)]
        recent = reversed(relatives[-_MOST_VIEWS:])
        if host := next((own for own in recent if _completes(piece, own)), None):
            host.series += piece.series
            host.frames += piece.frames
        else:
            relatives.append(piece)
            pieces.append(piece)
    return [stack for piece in pieces for stack in _passes(piece)]


def _pieces(series: Series) -> list[_Piece]:
    by_kind: dict[tuple[str, float], list[_Piece]] = defaultdict(list)
    for frame in _distinct(series.frames):
        views = by_kind[protocols.kind(frame.tags), number(frame.tags, "EchoNumbers")]
        view = next(
            (v for v in views if v.plane.is_parallel(frame.plane, _SAME_VIEW_DEGREES)), None
        )
        if view is None:
            views.append(view := _Piece([series]))
        view.frames.append(frame)
    pieces = [piece for kind in sorted(by_kind) for piece in by_kind[kind]]
    for piece in pieces:
        if len(piece.frames) >= WHOLE_SLICES:
            depths = piece.depths(piece.plane)
            piece.whole = depths if len(depths) >= WHOLE_SLICES else []
    return pieces


def _distinct(frames: list[Frame]) -> list[Frame]:
    """A copy of a file is not another image. Without a UID, only its bytes can show it a copy."""
    first: dict[object, Frame] = {}
    return [
        frame
        for frame in frames
        if (twin := first.setdefault((frame.index, *frame.tags.items()), frame)) is frame
        or not ("SOPInstanceUID" in frame.tags or filecmp.cmp(twin.path, frame.path, False))
    ]


def _completes(piece: _Piece, host: _Piece) -> bool:
    """Whether `piece` has more slices of `host`'s stack, or repeats a few of them."""
    parallel = piece.plane.is_parallel(host.plane, _SAME_VIEW_DEGREES)
    if not parallel or piece.series[0] is host.series[-1]:
        return False
    if not (host.whole or piece.whole):
        return True
    if host.whole and piece.whole and abs(piece.whole[1] - host.whole[1]) < 1:
        return False  # the usual case, a second pass, needs no closer look
    whole, other = (host, piece) if host.whole else (piece, host)
    aside = centres_of(piece.frames[:1])[0] - centres_of(host.frames[:1])[0]
    if not piece.plane.matches(host.plane) or sideways_mm(aside, host.plane) > ASIDE_MM:
        return False
    step = (whole.whole[-1] - whole.whole[0]) / (len(whole.whole) - 1)
    places = (np.array(other.depths(whole.plane)) - whole.whole[0]) / step
    if np.abs(places - np.rint(places)).max() > UNEVEN:
        return False
    repeated = np.count_nonzero((places > -0.5) & (places < len(whole.whole) - 0.5))
    if 2 * repeated > len(whole.whole) or (other.whole and repeated > 1):
        return False
    host.whole = whole.whole
    return True


def _passes(piece: _Piece) -> list[Stack]:
    frames = _distinct(piece.frames) if len(piece.series) > 1 else piece.frames
    places = [own for _, own in _places(frames, usual_plane(frames))]
    counts = [len(own) for own in places]
    passes = median_high(counts)
    if max(counts) == 1:
        return [Stack([own[0] for own in places], piece.series)]
    if min(counts) == 1 and (passes == 1 or all(map(_are_repeats, places))):
        latest = [max(own, key=_acquired) for own in places]
        return [Stack(latest, piece.series, repeats=sum(count > 1 for count in counts))]
    key = _what_tells_apart(places)
    flaw = ""
    if len(set(counts)) > 1:
        flaw = "It is missing images: its slices have different numbers of phases."
    elif key is None:
        flaw = f"It has {passes} images of each slice, and no tag says which belong together."
    places = [sorted(own, key=key or _acquired) for own in places]
    return [
        Stack([own[min(rank, len(own) - 1)] for own in places], piece.series, passes, flaw=flaw)
        for rank in range(passes)
    ]


def _values(frames: list[Frame], keyword: str) -> list[float]:
    return sorted(number(frame.tags, keyword) for frame in frames)


def _are_repeats(place: list[Frame]) -> bool:
    """Alike in contrast and cardiac phase, and acquired one after another."""
    inversion, trigger = (_values(place, k) for k in ("InversionTime", "TriggerTime"))
    return (
        inversion[-1] - inversion[0] <= 40
        and trigger[-1] - trigger[0] <= 100
        and len(place) == len({_acquired(frame)[:3] for frame in place}) < protocols.MANY_FRAMES
    )


def _acquired(frame: Frame) -> tuple[str, float, float, float, int]:
    series, acquisition, instance = (
        number(frame.tags, f"{keyword}Number") for keyword in ("Series", "Acquisition", "Instance")
    )
    return moment(frame), series, acquisition, instance, frame.index


def moment(frame: Frame) -> str:
    tags = frame.tags
    return tags.get("AcquisitionDateTime") or (
        tags.get("AcquisitionDate", "") + tags.get("AcquisitionTime", "")
    )


def _what_tells_apart(places: list[list[Frame]]) -> Callable[[Frame], tuple[object, ...]] | None:
    """A sort key that gives each slice's images the same order of passes or phases."""

    def differs(keyword: str, by: float = 0) -> bool:
        ranked = (itertools.pairwise(_values(own, keyword)) for own in places)
        return all(b - a > by for pairs in ranked for a, b in pairs)

    inversions = {tuple(_values(own, "InversionTime")) for own in places}
    if len(inversions) == 1 and differs("InversionTime"):
        order = [number(f.tags, "InversionTime") for f in sorted(places[0], key=_acquired)]
        return lambda frame: (order.index(number(frame.tags, "InversionTime")),)
    for keyword, least in (
        ("AcquisitionNumber", 0),
        ("TemporalPositionIdentifier", 0),
        ("TriggerTime", _PHASE_GAP_MS),
    ):
        if differs(keyword, least):
            return lambda frame: (number(frame.tags, keyword),)
    if all(len({_acquired(frame)[:3] for frame in own}) == len(own) for own in places):
        return _acquired
    if differs("InversionTime"):
        return lambda frame: (number(frame.tags, "InversionTime"),)
    distinct = all(len({_acquired(frame) for frame in own}) == len(own) for own in places)
    return _acquired if distinct else None


def _places(frames: list[Frame], plane: Plane) -> list[tuple[float, list[Frame]]]:
    """Each slice's depth along the normal, with its images."""
    same_mm = min(1.0, max(0.05, number(frames[0].tags, "SliceThickness") / 8))
    depths = (centres_of(frames) @ plane.normal).tolist()
    places: list[tuple[float, list[Frame]]] = []
    for index in sorted(range(len(frames)), key=depths.__getitem__):
        if not places or depths[index] - places[-1][0] > same_mm:
            places.append((depths[index], []))
        places[-1][1].append(frames[index])
    return places
