"""A network's weights, and how they are read back from an exported model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import CLASSES, Label

type Arrays = Sequence[NDArray[Any]]


def read_weights(model: Path, like: Arrays) -> Arrays:
    """Those of the model's first network, for a new network whose own weights are `like`.

    Keras 3 cannot load a SavedModel, but `export` stores its variables in the network's order.
    """
    try:
        stored = tf.train.load_checkpoint(str(model / "variables" / "variables"))
        weights = [
            stored.get_tensor(f"weights/{index}/.ATTRIBUTES/VARIABLE_VALUE")
            for index in range(len(like))
        ]
    except (tf.errors.OpError, ValueError, IndexError) as error:
        raise InputError(f"The weights in {model} are damaged: {error}") from None
    return [_with_findings(old, new) for old, new in zip(weights, like, strict=True)]


def _with_findings(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    """The last layer of a model without findings gets the new network's for them."""
    if old.shape == new.shape:
        return old
    merged = np.array(new).reshape(*new.shape[:-1], -1, 1 + len(Label))
    merged[..., :CLASSES] = old.reshape(*old.shape[:-1], -1, CLASSES)
    return merged.reshape(new.shape)
