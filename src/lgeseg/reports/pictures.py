"""Slices framed around the heart, and the outlines to draw on them."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from lgeseg.analysis.orientation import anatomical_axes
from lgeseg.analysis.scores import bounding_box
from lgeseg.imaging.volume import Volume
from lgeseg.schemas.labels import FINDINGS, TABLE, Label, Labels, Region, region

COLOURS = {label.name: traits.colour for label, traits in TABLE.items()}
TILE_PX = 256
_MARGIN_MM = 18.0
# The cavity comes after the wall, which shares its outline.
_DRAWN_IN_ORDER = (Label.RV, Label.Myo, Label.LV, *FINDINGS)
# In RAS+, the usual short-axis view: right is the patient's left and back, and down is inferior.
_USUAL_VIEW = np.array([[-0.7, -0.7, 0.0], [0.0, -0.4, -0.9]])
_THUMBNAIL_PX = 176


@dataclass(frozen=True)
class Tile:
    index: int
    grey: NDArray[np.uint8]
    # For each name in COLOURS, closed lines of (x, y) points.
    outlines: Mapping[str, Sequence[NDArray[np.int32]]]


def regions_of(labels: Labels, labelled: Collection[Label] = tuple(Label)) -> dict[str, Region]:
    return {label.name: region(labels, label) for label in _DRAWN_IN_ORDER if label in labelled}


def spread(slices: int, count: int = 5) -> list[int]:
    """Evenly spread slices, away from the ends of the stack."""
    return sorted({round(index) for index in np.linspace(0, slices - 1, count + 2)[1:-1]})


def tiles(
    scan: Volume, regions: Mapping[str, Region], framed: Region, slices: Sequence[int]
) -> list[Tile]:
    """Square pictures with square pixels, each of which holds all of `framed`."""
    _, *box = bounding_box(framed)
    spans = np.array(
        [
            (s.start, s.stop) if s.stop else (0, n)
            for s, n in zip(box, framed.shape[1:], strict=True)
        ]
    )
    pixel_mm = np.array(scan.spacing_mm[1:])
    scale = pixel_mm * TILE_PX / ((np.ptp(spans, axis=1) * pixel_mm).max() + 2 * _MARGIN_MM)
    linear = _upright(scan) * scale[::-1]
    to_tile = np.column_stack([linear, TILE_PX / 2 - linear @ spans.mean(axis=1)[::-1]])

    def warp(pixels: NDArray[np.float32] | NDArray[np.uint8], outside: float) -> NDArray[np.uint8]:
        return np.asarray(cv2.warpAffine(pixels, to_tile, (TILE_PX,) * 2, borderValue=(outside,)))

    def outline(drawn: Region) -> list[NDArray[np.int32]]:
        if not drawn.any():
            return []
        inside = warp(drawn * np.uint8(255), 0) // 128
        lines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        return [np.asarray(cv2.approxPolyDP(line, 0.7, True), np.int32)[:, 0] for line in lines]

    images = np.stack([warp(scan.voxels[i], float(scan.voxels[i].min())) for i in slices])
    # The heart sets the window, not fat or air: healthy wall is near black, and scar near white.
    heart = scan.voxels[:, box[0], box[1]][framed[:, box[0], box[1]]]
    sample = heart[::3] if heart.size else images[:, ::4, ::4]
    low, high = np.percentile(sample, (0.5, 99.7)).astype(np.float32)
    greys = np.clip((images - low) * (255 / (high - low or 1)), 0, 255).astype(np.uint8)
    return [
        Tile(index, grey, {name: outline(own[index]) for name, own in regions.items()})
        for index, grey in zip(slices, greys, strict=True)
    ]


def _upright(scan: Volume) -> NDArray[np.float64]:
    """The quarter turn or flip of (x, y) that comes nearest to the usual view."""
    if (axes := anatomical_axes(scan)) is None:
        return np.eye(2)
    signs = itertools.product((1.0, -1.0), repeat=2)
    turns = [np.diag(own)[::step] for own in signs for step in (1, -1)]
    return max(turns, key=lambda turn: float(np.sum(turn * (_USUAL_VIEW @ axes[:, :0:-1]))))


def jpeg(picture: NDArray[np.uint8]) -> bytes:
    return bytes(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])[1])


def thumbnail(tile: Tile) -> bytes:
    size = (_THUMBNAIL_PX,) * 2
    return jpeg(np.asarray(cv2.resize(_drawn(tile), size, interpolation=cv2.INTER_AREA)))


def montage_png(scan: Volume, rows: Mapping[str, Labels]) -> bytes:
    """The same slices once for each captioned set of labels."""
    framed = np.any([labels > 0 for labels in rows.values()], axis=0)
    strips = []
    for caption, labels in rows.items():
        own = tiles(scan, regions_of(labels), framed, spread(len(labels), 4))
        strip = np.pad(np.hstack([_drawn(tile) for tile in own]), ((28, 0), (0, 0), (0, 0)))
        cv2.putText(
            strip, caption, (6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255,) * 3, 1, cv2.LINE_AA
        )
        strips.append(strip)
    return bytes(cv2.imencode(".png", np.vstack(strips))[1])


def _drawn(tile: Tile) -> NDArray[np.uint8]:
    picture = np.dstack([tile.grey] * 3)
    for name, lines in tile.outlines.items():
        blue_green_red = tuple(bytes.fromhex(COLOURS[name][1:])[::-1])
        cv2.polylines(picture, list(lines), True, blue_green_red, 2, cv2.LINE_AA)
    return picture
