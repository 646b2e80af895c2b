"""From raw voxels to what the network sees: resampling, CLAHE and a z-score for each volume."""

import tensorflow as tf

from lgeseg.models.clahe import GREY_LEVELS, clahe
from lgeseg.schemas.labels import CLASSES
from lgeseg.schemas.recipe import Preprocessing

_SMALLEST_PX = 8
# The share of voxels at each end of the range that saturate when it is cut to 8 bits.
_OUTLIERS = 0.002
_RANGE_SAMPLES = 100_000


def prepare_image(image: tf.Tensor, spacing_mm: tf.Tensor, settings: Preprocessing) -> tf.Tensor:
    """float32 `[slices, rows, columns]` with square pixels, zero mean and unit variance."""
    size = _working_size(image, spacing_mm, settings)
    # As channels, the slices are resampled together, in less than half the time.
    resampled = tf.transpose(_resample(tf.transpose(image, [1, 2, 0]), size), [2, 0, 1])
    tiles = tf.round(tf.cast(size, tf.float32) * settings.pixel_mm / settings.clahe_tile_mm)
    equalised = clahe(
        _to_grey_levels(resampled), tf.maximum(tf.cast(tiles, tf.int32), 1), settings.clahe_clip
    )
    centred = equalised - tf.reduce_mean(equalised)
    return tf.math.divide_no_nan(centred, tf.sqrt(tf.reduce_mean(tf.square(centred))))


def prepare_labels(labels: tf.Tensor, spacing_mm: tf.Tensor, settings: Preprocessing) -> tf.Tensor:
    """uint8 `[slices, rows, columns, 3]`: how much of each pixel a structure fills, of 255.

    Shares keep the detail of a mask that is finer than the network's grid.
    """
    filled = tf.one_hot(tf.cast(labels, tf.int32) - 1, CLASSES - 1)
    shares = _resample(filled, _working_size(labels, spacing_mm, settings))
    return tf.saturate_cast(tf.round(255 * shares), tf.uint8)


def _working_size(volume: tf.Tensor, spacing_mm: tf.Tensor, settings: Preprocessing) -> tf.Tensor:
    extent_mm = tf.cast(tf.shape(volume)[1:3], tf.float32) * spacing_mm[1:]
    return tf.maximum(tf.cast(tf.round(extent_mm / settings.pixel_mm), tf.int32), _SMALLEST_PX)


def _resample(slices: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.image.resize(slices, size, antialias=True)


def _to_grey_levels(image: tf.Tensor) -> tf.Tensor:
    """Cuts the range to 8 bits by quantiles, so that a few hot pixels do not darken the rest."""
    voxels = tf.reshape(image, [-1])
    sample = voxels[:: tf.size(voxels) // _RANGE_SAMPLES + 1]
    rank = tf.cast(_OUTLIERS * tf.cast(tf.size(sample), tf.float32), tf.int32)
    low, high = (tf.raw_ops.NthElement(input=sample, n=rank, reverse=r) for r in (False, True))
    unit = tf.clip_by_value(tf.math.divide_no_nan(image - low, high - low), 0, 1)
    return tf.cast(tf.round(unit * (GREY_LEVELS - 1)), tf.int32)
