"""From a network's logits to probabilities, for the loss and for inference alike."""

import tensorflow as tf

from lgeseg.schemas.labels import CLASSES


def activations(logits: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The softmax, `[classes, batch, rows, columns]`, and each finding's sigmoid.

    Classes come first because sums over so short a last axis are slow on a CPU.
    """
    sizes = [CLASSES, logits.shape[-1] - CLASSES]
    exclusive, nested = tf.split(tf.transpose(logits, [3, 0, 1, 2]), sizes)
    odds = tf.exp(exclusive - tf.stop_gradient(tf.reduce_max(exclusive, axis=0)))
    return odds / tf.reduce_sum(odds, axis=0), tf.unstack(tf.sigmoid(nested)) if sizes[1] else []
