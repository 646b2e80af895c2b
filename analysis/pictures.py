"""Slices drawn with the outlines of their structures."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from lgeseg.analysis.scores import bounding_box
from lgeseg.imaging.volume import Labels, Spacing
from lgeseg.schemas.anatomy import Structure

Picture = NDArray[np.uint8]

# Red, green, blue, from Okabe and Ito's palette for colour-blind readers.
COLOURS = {Structure.Myo: (230, 159, 0), Structure.LV: (86, 180, 233), Structure.RV: (0, 158, 115)}
_TILE_PX = 224
_MARGIN_MM = 25.0


def montage_png(
    image: NDArray[np.float32], spacing_mm: Spacing, rows: Sequence[tuple[str, Labels]], columns: int = 5
) -> bytes:
    """Evenly spread slices around the heart, once for each captioned set of labels."""
    _, *box = bounding_box(np.any([labels > 0 for _, labels in rows], axis=0))
    to_tile = _framing(box, image.shape, spacing_mm)
    shown = np.unique(np.linspace(0, len(image) - 1, columns + 2)[1:-1].round().astype(int))
    greys = np.stack([_warp(image[index], to_tile) for index in shown])
    greys = np.interp(greys, np.percentile(greys, (1, 99.5)), (0, 255)).astype(np.uint8)

    strips = []
    for caption, labels in rows:
        tiles = [_outlined(grey, labels[i], to_tile) for grey, i in zip(greys, shown, strict=True)]
        strip = np.pad(np.hstack(tiles), ((26, 0), (0, 0), (0, 0)))
        cv2.putText(strip, caption, (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
        strips.append(strip)
    return bytes(cv2.imencode(".png", np.vstack(strips)[..., ::-1])[1])


def _framing(box: Sequence[slice], shape: Sequence[int], spacing_mm: Spacing) -> NDArray[np.float64]:
    """The 2 x 3 map from (column, row) to a square tile that holds the box, or the whole slice."""
    spans = np.array([(s.start, s.stop) if s.stop else (0, n) for s, n in zip(box, shape[1:], strict=True)])
    pixel_mm = np.array(spacing_mm[1:])
    scale = pixel_mm * _TILE_PX / ((np.ptp(spans, axis=1) * pixel_mm).max() + 2 * _MARGIN_MM)
    shift = _TILE_PX / 2 - spans.mean(axis=1) * scale
    return np.array([[scale[1], 0, shift[1]], [0, scale[0], shift[0]]])


def _warp(pixels: NDArray[np.float32], to_tile: NDArray[np.float64]) -> NDArray[np.float32]:
    size = (_TILE_PX, _TILE_PX)
    return np.asarray(cv2.warpAffine(pixels, to_tile, size, borderValue=(float(pixels.min()),)))


def _outlined(grey: Picture, labels: Labels, to_tile: NDArray[np.float64]) -> Picture:
    tile = np.dstack([grey] * 3)
    for structure, colour in COLOURS.items():
        region = _warp((labels == structure).astype(np.float32), to_tile) > 0.5
        outlines, _ = cv2.findContours(region.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(tile, outlines, -1, colour, 1, cv2.LINE_AA)
    return tile
