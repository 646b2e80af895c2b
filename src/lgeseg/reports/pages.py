"""Fills the HTML templates. Each page is one file that needs no network."""

import base64
from typing import Any

import cv2
import jinja2
import numpy as np
from numpy.typing import NDArray

from lgeseg.reports.pictures import COLOURS, TILE_PX


def _jpeg(grey: NDArray[np.uint8]) -> str:
    encoded = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"


def _svg_path(lines: list[NDArray[np.int32]]) -> str:
    return "".join(f"M{' '.join(map(str, line.ravel().tolist()))}Z" for line in lines)


def _number(value: float | None, digits: int = 1) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lgeseg.reports", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(jpeg=_jpeg, svg_path=_svg_path, number=_number)
_TEMPLATES.globals.update(COLOURS=COLOURS, TILE_PX=TILE_PX)


def render(template: str, **values: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(values).encode(errors="replace")
