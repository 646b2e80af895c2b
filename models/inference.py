"""From a prepared volume to labels: find the heart, segment around it, and clean the result."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from lgeseg.models.connected import keep_largest
from lgeseg.schemas.anatomy import CLASSES
from lgeseg.schemas.recipe import SIZE_MULTIPLE_PX, Recipe

Logits = Callable[[tf.Tensor], tf.Tensor]

_SCOUT_DEPTHS = (0.25, 0.42, 0.58, 0.75)
_MARGIN_MM = 20.0


def standardise(slices: tf.Tensor) -> tf.Tensor:
    """Zero mean and unit variance over the last two axes, whatever lies outside this view."""
    mean, variance = tf.nn.moments(slices, axes=[-2, -1], keepdims=True)
    return (slices - mean) * tf.math.rsqrt(variance + 1e-3)


def segment(
    networks: Sequence[Logits], image: tf.Tensor, slice_mm: tf.Tensor, size: tf.Tensor, recipe: Recipe
) -> tf.Tensor:
    """uint8 labels `[slices, *size]` for a prepared image that covers the same field of view."""
    start, extent = _find_heart(networks[0], image, recipe)
    window = _cut(image, start, extent)
    views = [[], [1, 2], [1], [2]][: 4 if recipe.inference.mirror else 1]
    probabilities = tf.add_n(
        [
            tf.reverse(_probabilities(network, tf.reverse(window, axes), recipe), axes)
            for network in networks
            for axes in views
        ]
    )
    smoothed = _smooth_across_slices(probabilities, slice_mm, recipe.inference.slice_smoothing_mm)
    return _labels_on_grid(smoothed, start, tf.shape(image)[1:], size)


def _probabilities(network: Logits, window: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    if recipe.network.standardise_input:
        window = standardise(window)
    return tf.nn.softmax(network(window[..., None]))


def _find_heart(network: Logits, image: tf.Tensor, recipe: Recipe) -> tuple[tf.Tensor, tf.Tensor]:
    """The start and extent of a window around the heart; of the whole image if none is seen."""
    shape = tf.shape(image)
    whole = (tf.zeros([2], tf.int32), _round_up(shape[1:]))
    depths = tf.cast(tf.constant(_SCOUT_DEPTHS) * tf.cast(shape[0], tf.float32), tf.int32)
    scouts = _cut(tf.gather(image, tf.unique(depths).y), *whole)
    seen = tf.argmax(_probabilities(network, scouts, recipe), -1, output_type=tf.int32) > 0
    heart = tf.cast(tf.where(keep_largest(tf.cast(seen, tf.int32), 2) > 0)[:, 1:], tf.int32)

    def around_heart() -> tuple[tf.Tensor, tf.Tensor]:
        low, high = tf.reduce_min(heart, 0), tf.reduce_max(heart, 0) + 1
        margin_px = round(_MARGIN_MM / recipe.preprocessing.pixel_mm)
        extent = _round_up(tf.maximum(high - low + 2 * margin_px, recipe.patch_px))
        return (low + high - extent) // 2, extent

    start, extent = tf.cond(tf.size(heart) > 0, around_heart, lambda: whole)
    return start, extent


def _round_up(size_px: tf.Tensor) -> tf.Tensor:
    return -(-size_px // SIZE_MULTIPLE_PX) * SIZE_MULTIPLE_PX


def _cut(image: tf.Tensor, start: tf.Tensor, extent: tf.Tensor) -> tf.Tensor:
    """A window of every slice. Past the image's edge it is black, as training patches are."""
    before = tf.maximum(-start, 0)
    after = tf.maximum(start + extent - tf.shape(image)[1:], 0)
    padding = [[0, 0], [before[0], after[0]], [before[1], after[1]]]
    padded = tf.pad(image, padding, constant_values=tf.reduce_min(image))
    first = start + before
    return padded[:, first[0] : first[0] + extent[0], first[1] : first[1] + extent[1]]


def _smooth_across_slices(probabilities: tf.Tensor, slice_mm: tf.Tensor, sigma_mm: float) -> tf.Tensor:
    """A Gaussian in millimetres: thin slices support each other, thick ones stand alone."""
    if not sigma_mm:
        return probabilities
    depth_mm = tf.cast(tf.range(tf.shape(probabilities)[0]), tf.float32) * slice_mm
    weights = tf.exp(-0.5 * tf.square((depth_mm[:, None] - depth_mm) / sigma_mm))
    return tf.tensordot(weights, probabilities, axes=[[1], [0]])


def _labels_on_grid(
    probabilities: tf.Tensor, start: tf.Tensor, working_size: tf.Tensor, size: tf.Tensor
) -> tf.Tensor:
    """Interpolates the window's probabilities on to the scan's grid, and labels only that part."""
    scale = tf.cast(size, tf.float32) / tf.cast(working_size, tf.float32)
    low = tf.cast(start, tf.float32) * scale
    high = tf.cast(start + tf.shape(probabilities)[1:3], tf.float32) * scale
    first = tf.maximum(tf.cast(tf.math.ceil(low), tf.int32), 0)
    last = tf.minimum(tf.cast(high, tf.int32), size)
    resampled = tf.raw_ops.ScaleAndTranslate(
        images=probabilities,
        size=last - first,
        scale=scale,
        translation=low - tf.cast(first, tf.float32),
        kernel_type="triangle",
        antialias=False,
    )
    labels = keep_largest(tf.argmax(resampled, -1, output_type=tf.int32), CLASSES)
    after = size - last
    return tf.pad(tf.cast(labels, tf.uint8), [[0, 0], [first[0], after[0]], [first[1], after[1]]])
