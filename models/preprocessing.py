"""From raw voxels to what the network sees: resampling, CLAHE and a z-score for each volume."""

import tensorflow as tf

from lgeseg.models.clahe import GREY_LEVELS, clahe
from lgeseg.schemas.labels import Label
from lgeseg.schemas.recipe import Preprocessing

_SMALLEST_PX = 8
_RANGE_SAMPLES = 100_000


def prepare_image(image: tf.Tensor, spacing_mm: tf.Tensor, settings: Preprocessing) -> tf.Tensor:
    """float32 `[slices, rows, columns]` with square pixels, zero mean and unit variance."""
    size = _working_size(image, spacing_mm, settings)
    # As channels, the slices are resampled together, in less than half the time.
    resampled = tf.transpose(_resample(tf.transpose(image, [1, 2, 0]), size), [2, 0, 1])
    tiles = tf.round(tf.cast(size, tf.float32) * settings.pixel_mm / settings.clahe_tile_mm)
    grey = _to_grey_levels(resampled, settings.window)
    equalised = clahe(grey, tf.maximum(tf.cast(tiles, tf.int32), 1), settings.clahe_clip)
    centred = equalised - tf.reduce_mean(equalised)
    return tf.math.divide_no_nan(centred, tf.sqrt(tf.reduce_mean(tf.square(centred))))


def prepare_labels(labels: tf.Tensor, spacing_mm: tf.Tensor, settings: Preprocessing) -> tf.Tensor:
    """uint8 `[slices, rows, columns, labels]`: how much of each pixel a label fills, of 255.

    Shares keep the detail of a mask that is finer than the network's grid.
    """
    filled = regions(labels)
    shares = _resample(filled, _working_size(labels, spacing_mm, settings))
    return tf.saturate_cast(tf.round(255 * shares), tf.uint8)


def regions(labels: tf.Tensor) -> tf.Tensor:
    """A last axis with 1 for each label that a voxel has or lies within, as float32."""
    table = [[float(inner in outer.contents) for outer in Label] for inner in (0, *Label)]
    return tf.gather(table, tf.cast(labels, tf.int32))


def _working_size(volume: tf.Tensor, spacing_mm: tf.Tensor, settings: Preprocessing) -> tf.Tensor:
    extent_mm = tf.cast(tf.shape(volume)[1:3], tf.float32) * spacing_mm[1:]
    return tf.maximum(tf.cast(tf.round(extent_mm / settings.pixel_mm), tf.int32), _SMALLEST_PX)


def _resample(slices: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.image.resize(slices, size, antialias=True)


def _to_grey_levels(image: tf.Tensor, window: tuple[float, float]) -> tf.Tensor:
    """Cuts the range to 8 bits between two quantiles of the voxels that are not padding.

    In a phase-sensitive image, air is mid-grey and only noise and padding are much darker. Cutting
    those off gives its tissues the range that they have in a magnitude image.
    """
    voxels = tf.reshape(image, [-1])
    sample = voxels[:: tf.size(voxels) // _RANGE_SAMPLES + 1]
    darkest, brightest = tf.reduce_min(sample), tf.reduce_max(sample)
    padding = tf.cast(tf.math.count_nonzero(sample <= darkest), tf.float32)
    last = tf.cast(tf.size(sample) - 1, tf.float32)
    ranks = tf.cast(tf.minimum(padding + (last - padding) * window, last), tf.int32)
    low, high = (tf.raw_ops.NthElement(input=sample, n=ranks[end]) for end in (0, 1))
    low, high = tf.where(low < high, low, darkest), tf.where(low < high, high, brightest)
    unit = tf.clip_by_value(tf.math.divide_no_nan(image - low, high - low), 0, 1)
    return tf.cast(tf.round(unit * (GREY_LEVELS - 1)), tf.int32)
