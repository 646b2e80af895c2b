"""Fills the HTML templates. No page needs a server or a network."""

import base64
import hashlib
import io
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from lgeseg.reports.pictures import COLOURS, TILE_PX, jpeg

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INDEX_FILE = "index.html"
_SEAL = b"<!-- SHA-256 of all before this: "


def _jpeg(grey: NDArray[np.uint8]) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg(grey)).decode()}"


def _chart(figure: "Figure") -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"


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
_TEMPLATES.filters.update(jpeg=_jpeg, chart=_chart, svg_path=_svg_path, number=_number)
_TEMPLATES.globals.update(COLOURS=COLOURS, TILE_PX=TILE_PX, INDEX_FILE=INDEX_FILE)


def render(template: str, **values: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(values).encode(errors="replace")


def sealed(page: bytes) -> bytes:
    """The page with its own digest, for one that has no record to show whether it was changed."""
    return page + _SEAL + hashlib.sha256(page).hexdigest().encode() + b" -->\n"


def is_as_written(page: bytes) -> bool:
    return sealed(page.rpartition(_SEAL)[0]) == page
