"""`lgeseg.Segmenter`: the Python face of `lgeseg predict`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lgeseg.analysis.quality import PHANTOM_MODEL
from lgeseg.cohorts.phantom import is_phantom
from lgeseg.imaging.inputs import find_scan
from lgeseg.imaging.nifti import NiftiVolume
from lgeseg.imaging.volume import as_image
from lgeseg.models.store import find_model
from lgeseg.results.overview import publish
from lgeseg.results.record import Provenance, ScarChoice
from lgeseg.results.scan import Scan
from lgeseg.results.store import Store
from lgeseg.results.writing import Draft
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import FINDINGS, Labels, MaskValues, Region
from lgeseg.schemas.limits import grid_problem
from lgeseg.schemas.model_card import ModelCard

if TYPE_CHECKING:
    from lgeseg.serving.client import RemoteModel
    from lgeseg.serving.local_model import LocalModel

AnyPath = str | PathLike[str]


@dataclass(frozen=True)
class Prediction:
    # Of the image's shape: 0 background, 1 Myo, 2 LV, 3 RV.
    labels: Labels
    # The Dice that the model expects of its own wall and cavity, from 0 to 1.
    confidence: float
    # The values of the LGE masks that the model learnt from. Mask files are written with these.
    mask_values: MaskValues
    # Where the wall is scar, MVO included, and where it is MVO. None if the model knows neither.
    scar: Region | None = None
    mvo: Region | None = None
    # How sure the model is of its scar, or that there is none, from 0 to 1.
    scar_confidence: float | None = None

    @property
    def nested(self) -> Labels:
        """Each voxel's innermost label."""
        labels = self.labels.copy()
        for finding in FINDINGS:
            if (inside := getattr(self, finding.name.lower())) is not None:
                labels[inside] = finding
        return labels


class Segmenter:
    """Segments LGE scans, in this process or through a server.

    Args:
        model: a run folder, for its newest blessed model, or a SavedModel's folder. With neither
            this nor a server, the ready model.
        server: `HOST:PORT` of TensorFlow Serving or `lgeseg serve`, instead of `model`.
        version: the server's version of the model; by default, its newest.
        tls: True for TLS, or the PEM file of the authority that signed the server's certificate.
        timeout_s: how long one scan may take on the server, retries included.
    """

    def __init__(
        self,
        model: AnyPath | None = None,
        *,
        server: str | None = None,
        version: int | None = None,
        tls: bool | AnyPath = False,
        timeout_s: float = 120.0,
    ) -> None:
        self._model: LocalModel | RemoteModel
        # A client has no need of TensorFlow, which is slow to import.
        if server is not None and model is None:
            from lgeseg.serving import client

            self._model = client.RemoteModel(
                server, version, tls if isinstance(tls, bool) else Path(tls), timeout_s
            )
        elif server is not None:
            raise InputError("Give either a model or a server, not both.")
        elif version is not None or tls:
            raise InputError("A version and TLS are for a server. For a model, name its folder.")
        else:
            from lgeseg.serving import local_model

            self._model = local_model.LocalModel(find_model(None if model is None else Path(model)))

    @property
    def card(self) -> ModelCard:
        """What the model says about itself. A server is asked anew each time."""
        return self._model.card

    def segment(self, image: ArrayLike, spacing_mm: Sequence[float]) -> Prediction:
        """`image` is raw voxels, `[slices, rows, columns]`. `spacing_mm` is in the same order."""
        voxels = np.asarray(image)
        if voxels.ndim != 3 or len(spacing_mm) != 3:
            raise InputError(
                "Give an image of [slices, rows, columns] and three spacings, "
                f"not shape {voxels.shape} and {len(spacing_mm)}."
            )
        if problem := grid_problem(voxels.shape, spacing_mm):
            raise InputError(f"The image cannot be segmented: {problem}.")
        reply = self._model.run(
            {"image": as_image(voxels, "The image"), "spacing": np.array(spacing_mm, np.float32)}
        )
        values = MaskValues.from_table(reply["mask_values"].tolist())
        names = (finding.name.lower() for finding in FINDINGS)
        findings: dict[str, Any] = {name: reply[name].view(bool) for name in names if name in reply}
        if findings:
            findings["scar_confidence"] = float(reply["scar_confidence"])
        return Prediction(reply["labels"], float(reply["confidence"]), values, **findings)

    def draft(self, scan: NiftiVolume, card: ModelCard) -> Draft:
        """A scan's labels, as a results folder takes them."""
        found = self.segment(scan.voxels, scan.spacing_mm)
        findings = [f for f in FINDINGS if getattr(found, f.name.lower()) is not None]
        return Draft(
            found.nested,
            [*found.mask_values.labelled, *findings],
            found.mask_values,
            found.confidence,
            found.scar_confidence,
            warnings=[PHANTOM_MODEL] if card.phantoms_only and not is_phantom(scan) else [],
        )

    def segment_file(
        self, scan: AnyPath, out: AnyPath, series: int | None = None, phase: int | None = None
    ) -> Path:
        """Adds one scan's result to the folder `out`, as `predict` does, and returns its mask."""
        own, card, store = Scan(find_scan(Path(scan), series, phase)), self.card, Store(Path(out))
        provenance = Provenance.of_model(card, ScarChoice())
        draft = cache(lambda: self.draft(own.volume, card))
        if store.needs_draft(own, provenance):
            draft()  # before the folder is locked
        result = store.add(own, provenance, draft)
        publish(store.folder)
        return result.mask
