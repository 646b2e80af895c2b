"""An exported model, run in this process."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tensorflow as tf

from lgeseg.schemas.errors import InputError
from lgeseg.schemas.model_card import SIGNATURE, ModelCard
from lgeseg.serving.messages import Tensors

# The session loader is deprecated in Python, but it is the one that TensorFlow Serving uses.
tf.get_logger().addFilter(lambda record: "saved_model.loader_impl" not in record.getMessage())

# Inlining and fusing are all that pay. Grappler's other passes add seconds to the first scan.
_REWRITES = {
    "meta_optimizer_iterations": "ONE",
    "arithmetic_optimization": "OFF",
    "constant_folding": "OFF",
    "dependency_optimization": "OFF",
    "loop_optimization": "OFF",
    "memory_optimization": "NO_MEM_OPT",
    "shape_optimization": "OFF",
}


class LocalModel:
    """Loads through a session, as TensorFlow Serving does. It is safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self.card = ModelCard.read(folder)
        config = tf.compat.v1.ConfigProto(graph_options={"rewrite_options": _REWRITES})
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        try:
            with self._session.graph.as_default():
                graph = tf.compat.v1.saved_model.loader.load(self._session, ["serve"], str(folder))
        except (tf.errors.OpError, OSError, RuntimeError, ValueError, IndexError) as error:
            cause = str(error).strip().partition("\n")[0][:200]
            raise InputError(f"The model in {folder} is damaged: {cause}") from None
        self.signatures = dict(graph.signature_def)

    def run(self, inputs: Tensors, signature: str = SIGNATURE, only: Iterable[str] = ()) -> Tensors:
        """All of the signature's outputs, unless `only` names some."""
        if signature == SIGNATURE and inputs["image"].shape[:1] == (1,):
            # TensorFlow 2.22 convolves a batch of one in oneDNN's reference kernel, hundreds of
            # times as slowly.
            twice = self.run({**inputs, "image": inputs["image"].repeat(2, axis=0)}, only=only)
            return {name: one[:1] if one.ndim == 3 else one for name, one in twice.items()}
        tensors = self.signatures[signature]
        feeds = {tensors.inputs[name].name: value for name, value in inputs.items()}
        fetches = {name: tensors.outputs[name].name for name in only or tensors.outputs}
        return {
            name: np.asarray(value) for name, value in self._session.run(fetches, feeds).items()
        }
