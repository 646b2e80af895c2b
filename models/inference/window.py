"""A rectangle of a prepared image, the same in every slice, and the network's view through it."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from lgeseg.models.activations import activations
from lgeseg.schemas.labels import FINDINGS
from lgeseg.schemas.recipe import SIZE_MULTIPLE_PX, Recipe

type Logits = Callable[[tf.Tensor], tf.Tensor]


class Window(NamedTuple):
    """It may be turned, magnified and past the image's edge. Positions are (row, column)."""

    centre: tf.Tensor  # float32 [2]
    extent: tf.Tensor  # int32 [2]
    # Radians from the image's downward direction to the window's.
    angle: tf.Tensor
    # The window's pixels to one of the image's.
    zoom: tf.Tensor = 1.0

    @property
    def axes(self) -> tf.Tensor:
        """Its columns are the steps in the image for one pixel down and across the window."""
        return rotation(self.angle) / self.zoom

    @property
    def corner(self) -> tf.Tensor:
        """Where in the image the window's first pixel lies."""
        return self.centre - tf.linalg.matvec(self.axes, tf.cast(self.extent - 1, tf.float32) / 2)

    def to_image(self, positions: tf.Tensor) -> tf.Tensor:
        """From `[points, 2]` in the window to the same in the image."""
        return self.corner + tf.matmul(positions, self.axes, transpose_b=True)


def rotation(angle: tf.Tensor) -> tf.Tensor:
    return tf.stack([[tf.cos(angle), -tf.sin(angle)], [tf.sin(angle), tf.cos(angle)]])


def window_around(centre: tf.Tensor, least_extent: tf.Tensor, angle: tf.Tensor = 0.0) -> Window:
    extent = -(-least_extent // SIZE_MULTIPLE_PX) * SIZE_MULTIPLE_PX
    # A centre between pixels puts an unturned window's pixels on the image's, so none is blurred.
    return Window(tf.floor(centre) + 0.5, extent, tf.convert_to_tensor(angle))


def cut(image: tf.Tensor, window: Window) -> tf.Tensor:
    """Past the image's edge the window is black, as training patches are."""
    black = tf.reduce_min(image)
    return warp(image, window.axes, window.corner, window.extent, black)


def warp(
    slices: tf.Tensor, matrix: tf.Tensor, offset: tf.Tensor, size: tf.Tensor, outside: tf.Tensor
) -> tf.Tensor:
    """Reads `[slices, rows, columns]` bilinearly at `matrix @ position + offset`."""
    columns_first = tf.concat([matrix[::-1, ::-1], offset[::-1, None]], axis=1)
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=slices[..., None],
        transforms=tf.pad(tf.reshape(columns_first, [1, 6]), [[0, 0], [0, 2]]),
        output_shape=size,
        fill_value=outside,
        interpolation="BILINEAR",
    )[..., 0]


def standardise(slices: tf.Tensor) -> tf.Tensor:
    """Zero mean and unit variance over the last two axes, whatever lies outside this view."""
    mean, variance = tf.nn.moments(slices, axes=[-2, -1], keepdims=True)
    return (slices - mean) * tf.math.rsqrt(variance + 1e-3)


def probabilities(network: Logits, slices: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    """`[background and labels, slices, rows, columns]`. A label's includes all that is in it."""
    if recipe.network.standardise_input:
        slices = standardise(slices)
    structures, findings = activations(network(slices[..., None]))
    found = tf.unstack(structures)
    for finding, given_outer in zip(FINDINGS, findings, strict=False):
        found.append(found[finding.lineage[1]] * given_outer)
    return tf.stack(found)
