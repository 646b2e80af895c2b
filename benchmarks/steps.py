"""A training step of the default network, input pipeline included: ours, and stock Keras's."""

import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from lgeseg.cohorts.phantom import make_phantom
from lgeseg.models import networks
from lgeseg.models.preprocessing import prepare_image, prepare_labels
from lgeseg.models.training import hardware
from lgeseg.models.training.loop import Job, train
from lgeseg.models.training.losses import segmentation_loss
from lgeseg.models.training.patches import Prepared, patch_batches
from lgeseg.schemas.labels import Label
from lgeseg.schemas.progress import LOGGER
from lgeseg.schemas.recipe import Recipe
from lgeseg.schemas.sequence import Sequence

from benchmarks.timing import serve_cases

_RECIPE = Recipe()
_STAGE = _RECIPE.adapt.model_copy(update={"steps": 80})


def _pools() -> list[tuple[tf.data.Dataset, float]]:
    phantom, settings = make_phantom(1, Sequence.LGE), _RECIPE.preprocessing
    spacing = tf.constant(phantom.spacing_mm)
    image = prepare_image(tf.constant(phantom.image), spacing, settings)
    shares = prepare_labels(tf.constant(phantom.nested), spacing, settings)
    volume = Prepared(image, shares, tf.ones(len(Label), tf.bool), spacing[0])
    return [(tf.data.Dataset.from_tensors(volume), 1.0)]


def ours(precision: str) -> float:
    hardware.precision = lambda: precision
    reported = []
    LOGGER.addFilter(lambda record: reported.append((time.perf_counter(), record.progress.done)))
    with tempfile.TemporaryDirectory() as folder:
        train(Job(_RECIPE, _STAGE, 0, _pools(), None, None, Path(folder, "saved"), Path(folder)))
    seconds, steps = np.diff(reported, axis=0).T
    return float(np.median(seconds / steps))


def stock() -> float:
    def block(width: int, size: int = 3, stride: int = 1) -> object:
        convolve = keras.layers.Conv2D(width, size, stride, "same", use_bias=False)
        return lambda x: keras.layers.ReLU()(keras.layers.BatchNormalization()(convolve(x)))

    networks.ConvBlock = block
    network, ended = networks.build_network(_RECIPE.network), []
    network.compile(
        keras.optimizers.AdamW(), segmentation_loss(_RECIPE.optimisation), jit_compile=False
    )
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: ended.append(time.perf_counter())
    )
    batches = patch_batches(_pools(), _RECIPE, _STAGE.batch_size, seed=0)
    network.fit(batches, steps_per_epoch=_STAGE.steps, callbacks=[clock], verbose=0)
    return float(np.median(np.diff(ended[9::10])) / 10)


if __name__ == "__main__":
    serve_cases({"ours": ours, "stock": stock})
