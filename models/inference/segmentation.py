"""From a prepared volume to labels: find the heart, segment around it, and clean the result."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from lgeseg.models.inference.connected_components import keep_largest
from lgeseg.models.inference.findings import with_findings
from lgeseg.models.inference.localisation import find_heart
from lgeseg.models.inference.window import Logits, Window, cut, probabilities, rotation, warp
from lgeseg.schemas.labels import CLASSES, Label
from lgeseg.schemas.recipe import Recipe


class Segmentation(NamedTuple):
    labels: tf.Tensor  # uint8 [slices, rows, columns]: each voxel's innermost label
    confidence: tf.Tensor  # float32 [], from 0 to 1
    scar_confidence: tf.Tensor  # the same


def segment(
    networks: Sequence[Logits],
    image: tf.Tensor,
    slice_mm: tf.Tensor,
    size: tf.Tensor,
    recipe: Recipe,
) -> Segmentation:
    """Labels of shape `[slices, *size]` for a prepared image that covers the same field of view."""
    window = find_heart(networks[0], image, recipe)._replace(zoom=recipe.inference.zoom)
    votes = _votes(networks, cut(image, window), recipe)
    smoothed = _smooth_across_slices(votes, slice_mm, recipe.inference.slice_smoothing_mm)
    in_box, padding = _votes_on_grid(smoothed, window, tf.shape(image)[1:], size)
    labels = tf.argmax(in_box[:CLASSES], 0, output_type=tf.int32)
    labels = keep_largest(labels, CLASSES, _has_blank_slice(image))
    labels, scar_confidence = with_findings(labels, in_box)
    labels = tf.pad(tf.cast(labels, tf.uint8), padding)
    return Segmentation(labels, _confidence(votes), scar_confidence)


def _has_blank_slice(image: tf.Tensor) -> tf.Tensor:
    """Whether a slice shows nothing, between two that show something."""
    shows = tf.cast(tf.reduce_max(image, [1, 2]) - tf.reduce_min(image, [1, 2]) > 1e-3, tf.int32)
    return tf.reduce_any((1 - shows) * tf.cumsum(shows) * tf.cumsum(shows, reverse=True) > 0)


def _votes(networks: Sequence[Logits], slices: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    """The mean of the networks' probabilities."""
    # A mirror between left and right keeps the way that the heart faces.
    flips = ([], [-1]) if recipe.inference.mirror else ([],)
    seen = [
        tf.reverse(probabilities(network, tf.reverse(slices, flip), recipe), flip)
        for network in networks
        for flip in flips
    ]
    return tf.add_n(seen) / len(seen)


def _confidence(votes: tf.Tensor) -> tf.Tensor:
    """The Dice of Myo and LV that the probabilities themselves lead one to expect."""
    wall_and_cavity = votes[Label.Myo.value : Label.LV.value + 1]
    chosen = tf.cast(wall_and_cavity > 0.5, tf.float32)
    both, total = (
        tf.reduce_sum(t, [1, 2, 3]) for t in (chosen * wall_and_cavity, chosen + wall_and_cavity)
    )
    return tf.reduce_mean(tf.math.divide_no_nan(2 * both, total))


def _smooth_across_slices(votes: tf.Tensor, slice_mm: tf.Tensor, sigma_mm: float) -> tf.Tensor:
    """A Gaussian in millimetres: near slices support each other, distant ones stand alone."""
    if not sigma_mm:
        return votes
    depth_mm = tf.cast(tf.range(tf.shape(votes)[1]), tf.float32) * slice_mm
    weights = tf.exp(-0.5 * tf.square((depth_mm[:, None] - depth_mm) / sigma_mm))
    flat = tf.reshape(votes, [votes.shape[0], tf.size(depth_mm), -1])
    return tf.ensure_shape(tf.reshape(weights @ flat, tf.shape(votes)), votes.shape)


def _votes_on_grid(
    votes: tf.Tensor, window: Window, working_size: tf.Tensor, size: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The window's votes on the heart's part of the scan's grid, and the padding around that."""
    # A scan's pixel `p` lies at `p * step + origin` in the prepared image.
    step = tf.cast(working_size, tf.float32) / tf.cast(size, tf.float32)
    origin = (step - 1) / 2
    marked = tf.reduce_any(votes[0] < tf.reduce_sum(votes[:CLASSES], 0) * 0.75, axis=0)
    heart = window.to_image(tf.cast(tf.where(marked), tf.float32))
    heart = tf.concat([heart, window.centre[None]], axis=0)
    low = tf.cast((tf.reduce_min(heart, axis=0) - 1 - origin) / step, tf.int32)
    high = tf.cast((tf.reduce_max(heart, axis=0) + 1 - origin) / step, tf.int32) + 1
    first = tf.clip_by_value(low, 0, size - 1)
    last = tf.clip_by_value(high, first + 1, size)

    back = rotation(-window.angle) * window.zoom
    offset = tf.linalg.matvec(back, tf.cast(first, tf.float32) * step + origin - window.corner)
    resampled = tf.stack(
        [warp(one, back * step, offset, last - first, outside=0.0) for one in tf.unstack(votes)]
    )
    return resampled, tf.pad(tf.stack([first, size - last], axis=1), [[1, 0], [0, 0]])
