"""Soft Dice and cross-entropy, for masks that may label only some structures."""

from collections.abc import Callable

import tensorflow as tf

from lgeseg.schemas.recipe import Optimisation

# Stands in a target wherever a structure that the data set does not label may lie.
UNLABELLED = -1.0


def segmentation_loss(settings: Optimisation) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """One minus the batch's mean soft Dice, plus a multiple of the cross-entropy.

    Targets are `[batch, rows, columns, 3]`, each structure's share of a pixel. Where a structure is
    unlabelled, its probability counts as background, so predicting it there is neither right nor
    wrong (the marginal loss of Shi et al., Medical Image Analysis 2021).
    """
    first_class = 0 if settings.background_dice else 1

    def loss(shares: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        labelled = tf.cast(shares != UNLABELLED, tf.float32)
        # Classes first: sums over a short last axis are slow on a CPU.
        labelled, shares, logits = (
            tf.transpose(t, [3, 0, 1, 2]) for t in (labelled, shares, logits)
        )
        odds = tf.exp(logits - tf.stop_gradient(tf.reduce_max(logits, axis=0)))
        # Unlike a slice, a split has a cheap gradient.
        _, structures = tf.split(odds, [1, -1])
        predicted = _with_background(labelled * structures / tf.reduce_sum(odds, axis=0))
        true = _with_background(labelled * shares)

        overlap = tf.reduce_sum(predicted * true, axis=[1, 2, 3])
        dice = (2 * overlap + 1) / (tf.reduce_sum(predicted + true, axis=[1, 2, 3]) + 1)
        surprise = -tf.reduce_mean(tf.reduce_sum(true * tf.math.log(predicted + 1e-6), axis=0))
        # Keras sums the devices' losses, and does not divide one that is already a scalar.
        devices = tf.distribute.get_strategy().num_replicas_in_sync
        return (
            1 - tf.reduce_mean(dice[first_class:]) + settings.cross_entropy * surprise
        ) / devices

    return loss


def _with_background(structures: tf.Tensor) -> tf.Tensor:
    background = tf.nn.relu(1 - tf.reduce_sum(structures, axis=0, keepdims=True))
    return tf.concat([background, structures], axis=0)
