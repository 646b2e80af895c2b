"""Labels scar within the wall and MVO within scar, and decides whether the heart has any."""

import tensorflow as tf

from lgeseg.models.inference.connected_components import largest_component
from lgeseg.schemas.labels import CLASSES, FINDINGS, TABLE, Label


def with_findings(structures: tf.Tensor, votes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each voxel's innermost label, and the confidence in the scar.

    Args:
        structures: int32 `[slices, rows, columns]`.
        votes: the same with a first axis of background and labels, as `probabilities` has it.
    """
    labels, confidence = structures, tf.constant(0.0)
    wall_voxels = _count(structures == Label.Myo.value)
    for finding in FINDINGS[: votes.shape[0] - CLASSES]:
        outer = finding.lineage[1].value
        given_outer = tf.math.divide_no_nan(votes[finding.value], votes[outer])
        given_outer *= tf.cast(labels == outer, tf.float32)
        inside = given_outer > 0.5
        # Specks alone are noise, and would give a normal heart a diagnosis.
        least_voxels = TABLE[finding].least_wall_share * wall_voxels
        inside &= _count(largest_component(inside)) >= least_voxels
        labels = tf.where(inside, finding.value, labels)
        if finding is Label.Scar:
            confidence = _confidence(given_outer, inside, least_voxels)
    return labels, confidence


def _confidence(probability: tf.Tensor, inside: tf.Tensor, least_voxels: tf.Tensor) -> tf.Tensor:
    """The Dice that the probabilities lead one to expect. With no scar, it falls to a half as the
    scar that they expect grows to twice the least that counts.
    """
    expected = tf.reduce_sum(probability)
    both = tf.reduce_sum(tf.where(inside, probability, 0.0))
    return tf.where(
        tf.reduce_any(inside),
        tf.math.divide_no_nan(2 * both, _count(inside) + expected),
        tf.math.divide_no_nan(2 * least_voxels, 2 * least_voxels + expected),
    )


def _count(inside: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.math.count_nonzero(inside), tf.float32)
