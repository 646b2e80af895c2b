"""An exported model, run in this process."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from lgeseg.imaging.volume import Labels, Spacing
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.model_card import ModelCard, versions


def find_model(path: Path) -> Path:
    """The SavedModel at `path`, or the newest one in a run folder or its `serving` folder."""
    if (path / "saved_model.pb").is_file():
        return path
    if pushed := versions(path / "serving") or versions(path):
        return pushed[-1]
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Give a run folder or a SavedModel's folder.")
    raise InputError(f"{path} holds no model. A run folder has one once a model has been blessed.")


class LocalModel:
    """Loads through a session, as TensorFlow Serving does. It is safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self.card = ModelCard.read(folder)
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        try:
            with self._session.graph.as_default():
                graph = tf.compat.v1.saved_model.loader.load(self._session, ["serve"], str(folder))
        except (tf.errors.OpError, OSError, RuntimeError, ValueError, IndexError) as error:
            raise InputError(f"The model in {folder} is damaged: {error}") from None
        self.signatures = graph.signature_def

    def labels(self, image: NDArray[np.float32], spacing_mm: Spacing) -> Labels:
        signature = self.signatures["serving_default"]
        inputs = {"image": image, "spacing": spacing_mm}
        feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
        return np.asarray(self._session.run(signature.outputs["labels"].name, feeds))
