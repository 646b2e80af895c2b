"""One scan's report: outlines on every slice, the measures, bullseyes and flags."""

from collections.abc import Collection
from dataclasses import dataclass

import cv2
import numpy as np

from lgeseg.analysis.orientation import Unplaceable, apex_comes_first, widening
from lgeseg.analysis.segments import RINGS
from lgeseg.imaging.volume import Volume
from lgeseg.reports import pages, pictures
from lgeseg.schemas.labels import Label, Labels, Region
from lgeseg.schemas.measures import Measures, Segment

_BULLSEYES = {
    "Wall thickness, mm": ("thickness_mm", 20),
    "Scar, %": ("scar_percent", 100),
    "Transmurality, %": ("transmurality_percent", 100),
}
_RADII = (100, 73, 46, 16)


@dataclass(frozen=True)
class _Wedge:
    name: str
    value: float | None
    path: str
    x: int
    y: int
    fill: str
    ink: str


@dataclass(frozen=True)
class Heading:
    name: str
    model: str
    version: str
    licence: str
    review: str


def scan_report(
    heading: Heading, scan: Volume, labels: Labels, labelled: Collection[Label], measures: Measures
) -> tuple[bytes, bytes]:
    """The page, and a small JPEG of the slice that it opens at."""
    try:
        order, backwards = "base to apex", apex_comes_first(labels, scan)
    except Unplaceable:
        order, backwards = "the heart's wider end first", widening(labels) > 0
    slices = range(len(labels))[:: -1 if backwards else 1]
    regions = pictures.regions_of(labels, labelled)
    tiles = pictures.tiles(scan, regions, labels > 0, slices)
    first_shown = slices.index(_telling_slice(labels, regions.get(Label.Scar.name)))
    segments = measures.segments or []
    page = pages.render(
        "scan_report.html",
        heading=heading,
        measures=measures,
        titles=measures.titles,
        walls=RINGS["basal"],
        bullseyes={
            t: (most, _wedges(segments, key, most)) for t, (key, most) in _BULLSEYES.items()
        },
        order=order,
        tiles=tiles,
        first_shown=first_shown,
    )
    return page, pictures.thumbnail(tiles[first_shown])


def _telling_slice(labels: Labels, scar: Region | None) -> int:
    """The one with the most scar, or else the middle of the heart."""
    if scar is not None and scar.any():
        return int(np.argmax([np.count_nonzero(one) for one in scar]))
    heart = np.flatnonzero(labels.any(axis=(1, 2)))
    return int(heart[len(heart) // 2]) if heart.size else len(labels) // 2


def _wedges(segments: list[Segment], key: str, most: float) -> list[_Wedge]:
    places = [
        (r, i, len(names)) for r, names in enumerate(RINGS.values()) for i in range(len(names))
    ]
    wedges = []
    for segment, (ring, index, count) in zip(segments, places, strict=False):
        # Anterior is at the top, and numbers run anticlockwise. In SVG, y points down.
        start, middle, end = -1j * np.exp(-2j * np.pi * (index + np.array([-0.5, 0, 0.5])) / count)
        outer, inner = _RADII[ring : ring + 2]
        a, b, c, d = (
            f"{p.real:.1f} {p.imag:.1f}"
            for p in (start * outer, end * outer, end * inner, start * inner)
        )
        centre = middle * (outer + inner) / 2
        value = getattr(segment, key)
        level = np.array([[min((value or 0) / most, 1) * 255]], np.uint8)
        colour = cv2.applyColorMap(level, cv2.COLORMAP_CIVIDIS)[0, 0, ::-1].tobytes().hex()
        wedges.append(
            _Wedge(
                name=f"{segment.number} {segment.name}",
                value=value,
                path=f"M{a}A{outer} {outer} 0 0 0 {b}L{c}A{inner} {inner} 0 0 1 {d}Z",
                x=round(centre.real),
                y=round(centre.imag),
                fill="#999" if value is None else f"#{colour}",
                ink="#000" if level.item() > 140 else "#fff",
            )
        )
    return wedges
