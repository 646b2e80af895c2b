"""One scan's report: outlines on every slice, the measures, bullseyes and flags."""

from dataclasses import dataclass

import cv2
import numpy as np

from lgeseg.analysis.segments import RINGS
from lgeseg.imaging.volume import Volume
from lgeseg.reports import pages, pictures
from lgeseg.schemas.labels import Labels, Region
from lgeseg.schemas.measures import TITLES, Measures, Segment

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


def scan_report(
    name: str, scan: Volume, labels: Labels, scar: Region | None, measures: Measures
) -> bytes:
    segments = measures.segments or []
    return pages.render(
        "scan_report.html",
        name=name,
        measures=measures,
        titles=TITLES,
        bullseyes={
            t: (most, _wedges(segments, key, most)) for t, (key, most) in _BULLSEYES.items()
        },
        tiles=pictures.tiles(
            scan, pictures.regions_of(labels, scar), labels > 0, range(len(labels))
        ),
    )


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
