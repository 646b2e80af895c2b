"""Soft Dice and cross-entropy, for masks that may label only some structures."""

from collections.abc import Callable

import tensorflow as tf

from lgeseg.models.activations import activations
from lgeseg.schemas.labels import FINDINGS, STRUCTURES
from lgeseg.schemas.recipe import Optimisation

# Stands in a target wherever a label that the data set does not have may lie.
UNLABELLED = -1.0
# Many batches have none of a finding, and there a few false pixels must not cost all of its Dice.
_FINDING_SMOOTHING_PX = 100.0


def segmentation_loss(
    settings: Optimisation, joint: bool = False
) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """One minus the batch's mean soft Dice, plus a multiple of the cross-entropy.

    Targets are `[batch, rows, columns, labels]`, each label's share of a pixel. Where a structure
    is unlabelled, its probability counts as background, so predicting it there is neither right nor
    wrong (the marginal loss of Shi et al., Medical Image Analysis 2021). A finding is judged within
    the true label around it. With `joint`, its Dice is of the joint probability instead, as it will
    be predicted, so a wall that strays into bright blood pays for the false scar too.
    """
    first_class = 0 if settings.background_dice else 1

    def loss(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        targets = tf.transpose(targets, [3, 0, 1, 2])
        labelled, shares = tf.cast(targets != UNLABELLED, tf.float32), tf.nn.relu(targets)
        classes, findings = activations(logits)
        # Unlike a slice, a split has a cheap gradient.
        _, structures = tf.split(classes, [1, -1])
        predicted = _with_background(labelled[: len(STRUCTURES)] * structures)
        true = _with_background(shares[: len(STRUCTURES)])
        cross_entropy = -tf.reduce_mean(tf.reduce_sum(true * _log(predicted), axis=0))
        total = 1 - tf.reduce_mean(_soft_dice(predicted, true)[first_class:])
        total += settings.cross_entropy * cross_entropy

        found = tf.unstack(structures)
        for finding, given_outer in zip(FINDINGS, findings, strict=False):
            outer = shares[finding.lineage[1] - 1] * labelled[finding - 1]
            found.append(found[finding.lineage[1] - 1] * given_outer)
            judged = found[-1] * labelled[finding - 1] if joint else outer * given_outer
            own = tf.minimum(shares[finding - 1], outer)
            likelihood = own * _log(given_outer) + (outer - own) * _log(1 - given_outer)
            error = 1 - _soft_dice(judged, own, _FINDING_SMOOTHING_PX)
            error -= tf.reduce_sum(likelihood) / (tf.reduce_sum(outer) + _FINDING_SMOOTHING_PX)
            # Each level inwards is rarer, and its loss noisier.
            total += settings.findings * 0.4 ** (len(finding.lineage) - 2) * error
        # Keras sums the devices' losses, and does not divide one that is already a scalar.
        return total / tf.distribute.get_strategy().num_replicas_in_sync

    return loss


def _soft_dice(predicted: tf.Tensor, true: tf.Tensor, smoothing_px: float = 1) -> tf.Tensor:
    """Over the batch, rows and columns."""
    both, total = (tf.reduce_sum(t, [-3, -2, -1]) for t in (predicted * true, predicted + true))
    return (2 * both + smoothing_px) / (total + smoothing_px)


def _log(probability: tf.Tensor) -> tf.Tensor:
    return tf.math.log(probability + 1e-6)


def _with_background(structures: tf.Tensor) -> tf.Tensor:
    background = tf.nn.relu(1 - tf.reduce_sum(structures, axis=0, keepdims=True))
    return tf.concat([background, structures], axis=0)
