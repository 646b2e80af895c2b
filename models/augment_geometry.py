"""Cuts a training patch from a slice: shifted, turned, mirrored, zoomed and bent."""

import math

import tensorflow as tf

from lgeseg.models.draws import Draws
from lgeseg.schemas.recipe import Recipe


def draw_positions(
    draws: Draws, heart_px: tf.Tensor, size_px: tf.Tensor, recipe: Recipe
) -> tf.Tensor:
    """`[2, patch, patch]`: the row and column in the slice that each pixel of the patch shows."""
    settings, patch_px, pixel_mm = (
        recipe.augmentation,
        recipe.patch_px,
        recipe.preprocessing.pixel_mm,
    )
    # Patches from anywhere teach the network what is not a heart.
    centre = tf.where(
        draws.chance(settings.anywhere),
        draws.uniform(0.15, 0.85, [2]) * tf.cast(size_px, tf.float32),
        heart_px + draws.uniform(-1, 1, [2]) * settings.shift_mm / pixel_mm,
    )
    angle = draws.uniform(-1, 1) * math.radians(settings.rotation_deg)
    turn = tf.stack([[tf.cos(angle), -tf.sin(angle)], [tf.sin(angle), tf.cos(angle)]])
    mirror = tf.where(draws.chance(0.5 * settings.mirror), [1.0, -1.0], [1.0, 1.0])
    stretch = draws.factor(settings.zoom) * draws.factor(settings.zoom**0.3, [2])

    axis = tf.range(patch_px, dtype=tf.float32) - (patch_px - 1) / 2
    grid = tf.reshape(tf.stack(tf.meshgrid(axis, axis, indexing="ij")), [2, -1])
    moved = tf.reshape((turn * mirror * stretch) @ grid + centre[:, None], [2, patch_px, patch_px])
    bend = tf.stack([draws.field(patch_px, knots=6) for _ in range(2)])
    return moved + bend * draws.uniform(0, settings.elastic_mm / pixel_mm)


def sample(pixels: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    """Reads `[rows, columns, channels]` bilinearly at `[2, ...]` positions; zero outside."""
    size = tf.shape(pixels)
    limit = tf.cast(size[:2], tf.float32)[:, None, None]
    inside = tf.clip_by_value(positions + 1, 0.0, limit + 1)
    flat = tf.reshape(tf.pad(pixels, [[1, 2], [1, 2], [0, 0]]), [-1, pixels.shape[-1]])
    corner = tf.cast(inside, tf.int32)
    down, across = tf.unstack(inside - tf.cast(corner, tf.float32))
    stride = size[1] + 3
    first = corner[0] * stride + corner[1]

    def read(offset: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.transpose(tf.gather(flat, first + offset), [2, 0, 1]), tf.float32)

    def along_row(offset: tf.Tensor) -> tf.Tensor:
        left = read(offset)
        return left + (read(offset + 1) - left) * across

    upper = along_row(0)
    return upper + (along_row(stride) - upper) * down
