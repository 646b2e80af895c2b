"""A rectangle of a prepared image, the same in every slice, and the network's view through it."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from lgeseg.schemas.recipe import SIZE_MULTIPLE_PX, Recipe

Logits = Callable[[tf.Tensor], tf.Tensor]


class Window(NamedTuple):
    """int32 `[2]` each, in pixels. It may reach past the image's edge."""

    start: tf.Tensor
    extent: tf.Tensor


def window_around(centre: tf.Tensor, least_extent: tf.Tensor) -> Window:
    extent = -(-least_extent // SIZE_MULTIPLE_PX) * SIZE_MULTIPLE_PX
    return Window(centre - extent // 2, extent)


def cut(image: tf.Tensor, window: Window) -> tf.Tensor:
    """Past the image's edge the window is black, as training patches are."""
    before = tf.maximum(-window.start, 0)
    after = tf.maximum(window.start + window.extent - tf.shape(image)[1:], 0)
    padding = [[0, 0], [before[0], after[0]], [before[1], after[1]]]
    padded = tf.pad(image, padding, constant_values=tf.reduce_min(image))
    first = window.start + before
    last = first + window.extent
    return padded[:, first[0] : last[0], first[1] : last[1]]


def standardise(slices: tf.Tensor) -> tf.Tensor:
    """Zero mean and unit variance over the last two axes, whatever lies outside this view."""
    mean, variance = tf.nn.moments(slices, axes=[-2, -1], keepdims=True)
    return (slices - mean) * tf.math.rsqrt(variance + 1e-3)


def probabilities(network: Logits, slices: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    """`[slices, rows, columns, classes]`."""
    if recipe.network.standardise_input:
        slices = standardise(slices)
    return tf.nn.softmax(network(slices[..., None]))
