"""Cuts a training patch from a slice: shifted, turned, mirrored, zoomed and bent."""

import math
from typing import NamedTuple

import tensorflow as tf

from lgeseg.models.inference.pose import facing
from lgeseg.models.inference.window import rotation
from lgeseg.models.training.draws import Draws
from lgeseg.schemas.recipe import Recipe

# How far from upright an upright patch may be. Inference finds the angle more exactly than this.
_UPRIGHT_WITHIN = math.radians(25)
_WIDEST_CROP_MARGIN_MM = 30.0
# How far a heart may reach past the box around its mask, with both ventricles in it and with one.
_REACH_MM = (20.0, 90.0)


class Heart(NamedTuple):
    """What holds for the heart in a whole volume."""

    low_px: tf.Tensor  # float32 [2]: the corners of the box around it
    high_px: tf.Tensor
    angle: tf.Tensor
    angle_known: tf.Tensor


def heart_of(shares: tf.Tensor) -> Heart:
    marked = tf.cast(tf.where(tf.reduce_max(shares, axis=[0, 3]) > 0), tf.float32)
    marked = tf.cond(tf.size(marked) > 0, lambda: marked, lambda: tf.zeros([1, 2]))
    return Heart(tf.reduce_min(marked, axis=0), tf.reduce_max(marked, axis=0), *facing(shares))


def draw_positions(draws: Draws, heart: Heart, size_px: tf.Tensor, recipe: Recipe) -> tf.Tensor:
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
        (heart.low_px + heart.high_px) / 2
        + draws.uniform(-1, 1, [2]) * settings.shift_mm / pixel_mm,
    )
    upright = heart.angle_known & draws.chance(settings.upright)
    angle = tf.where(
        upright,
        heart.angle + draws.uniform(-1, 1) * _UPRIGHT_WITHIN,
        draws.uniform(-1, 1) * math.radians(settings.rotation_deg),
    )
    turn = rotation(angle)
    across, down = tf.unstack(draws.uniform(0, 1, [2]) < 0.5 * settings.mirror)
    mirror = tf.where(tf.stack([down & ~upright, across]), -1.0, 1.0)
    stretch = draws.factor(settings.zoom) * draws.factor(settings.zoom**0.3, [2])

    axis = tf.range(patch_px, dtype=tf.float32) - (patch_px - 1) / 2
    grid = tf.reshape(tf.stack(tf.meshgrid(axis, axis, indexing="ij")), [2, -1])
    moved = tf.reshape((turn * mirror * stretch) @ grid + centre[:, None], [2, patch_px, patch_px])
    bend = tf.stack([draws.field(patch_px, knots=6) for _ in range(2)])
    return moved + bend * draws.uniform(0, settings.elastic_mm / pixel_mm)


def draw_crop(draws: Draws, heart: Heart, positions: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    """1 where the patch shows the scan, and 0 outside it if it had been cropped near the heart."""
    widest_px = draws.uniform(0, _WIDEST_CROP_MARGIN_MM / recipe.preprocessing.pixel_mm)
    margins = widest_px * draws.uniform(0.2, 1, [2, 2])
    inside = _within(positions, heart.low_px - margins[0], heart.high_px + margins[1])
    return tf.cast(inside | ~draws.chance(recipe.augmentation.crop), tf.float32)


def near_heart(heart: Heart, positions: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    """Whether each pixel of the patch could show a part of the heart that the mask leaves out."""
    reach_px = tf.where(heart.angle_known, *_REACH_MM) / recipe.preprocessing.pixel_mm
    return _within(positions, heart.low_px - reach_px, heart.high_px + reach_px)


def _within(positions: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all((positions >= low[:, None, None]) & (positions <= high[:, None, None]), 0)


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
