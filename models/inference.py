"""From a prepared volume to labels: find the heart, segment around it, and clean the result."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from lgeseg.models.connected import keep_largest
from lgeseg.models.locate import find_heart
from lgeseg.models.window import Logits, cut, probabilities
from lgeseg.schemas.anatomy import CLASSES, Structure
from lgeseg.schemas.recipe import Recipe

# Under this, what was outlined is taken to be no heart at all.
_HEART_CONFIDENCE = 0.5


class Segmentation(NamedTuple):
    labels: tf.Tensor  # uint8 [slices, rows, columns]
    confidence: tf.Tensor  # float32 [], from 0 to 1


def segment(
    networks: Sequence[Logits],
    image: tf.Tensor,
    slice_mm: tf.Tensor,
    size: tf.Tensor,
    recipe: Recipe,
) -> Segmentation:
    """Labels of shape `[slices, *size]` for a prepared image that covers the same field of view."""
    window = find_heart(networks[0], image, recipe)
    slices = cut(image, window)
    views = [[], [1, 2], [1], [2]][: 4 if recipe.inference.mirror else 1]
    votes = tf.add_n(
        [
            tf.reverse(probabilities(network, tf.reverse(slices, axes), recipe), axes)
            for network in networks
            for axes in views
        ]
    )
    smoothed = _smooth_across_slices(votes, slice_mm, recipe.inference.slice_smoothing_mm)
    labels = _labels_on_grid(smoothed, window.start, tf.shape(image)[1:], size)
    confidence = _confidence(votes / (len(networks) * len(views)))
    return Segmentation(labels * tf.cast(confidence >= _HEART_CONFIDENCE, tf.uint8), confidence)


def _confidence(votes: tf.Tensor) -> tf.Tensor:
    """The Dice of Myo and LV that the probabilities themselves lead one to expect."""
    wall_and_cavity = votes[..., Structure.Myo.value : Structure.LV.value + 1]
    chosen = tf.cast(wall_and_cavity > 0.5, tf.float32)
    both, total = (
        tf.reduce_sum(t, [0, 1, 2]) for t in (chosen * wall_and_cavity, chosen + wall_and_cavity)
    )
    return tf.reduce_mean(tf.math.divide_no_nan(2 * both, total))


def _smooth_across_slices(votes: tf.Tensor, slice_mm: tf.Tensor, sigma_mm: float) -> tf.Tensor:
    """A Gaussian in millimetres: thin slices support each other, thick ones stand alone."""
    if not sigma_mm:
        return votes
    depth_mm = tf.cast(tf.range(tf.shape(votes)[0]), tf.float32) * slice_mm
    weights = tf.exp(-0.5 * tf.square((depth_mm[:, None] - depth_mm) / sigma_mm))
    return tf.tensordot(weights, votes, axes=[[1], [0]])


def _labels_on_grid(
    votes: tf.Tensor, start: tf.Tensor, working_size: tf.Tensor, size: tf.Tensor
) -> tf.Tensor:
    """Interpolates the window's votes on to the scan's grid, and labels only that part."""
    scale = tf.cast(size, tf.float32) / tf.cast(working_size, tf.float32)
    low = tf.cast(start, tf.float32) * scale
    high = tf.cast(start + tf.shape(votes)[1:3], tf.float32) * scale
    first = tf.maximum(tf.cast(tf.math.ceil(low), tf.int32), 0)
    last = tf.minimum(tf.cast(high, tf.int32), size)
    resampled = tf.raw_ops.ScaleAndTranslate(
        images=votes,
        size=last - first,
        scale=scale,
        translation=low - tf.cast(first, tf.float32),
        kernel_type="triangle",
        antialias=False,
    )
    labels = keep_largest(tf.argmax(resampled, -1, output_type=tf.int32), CLASSES)
    after = size - last
    return tf.pad(tf.cast(labels, tf.uint8), [[0, 0], [first[0], after[0]], [first[1], after[1]]])
