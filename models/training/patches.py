"""The `tf.data` input pipeline: from prepared volumes to endless batches of augmented patches."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from lgeseg.models.inference.window import standardise
from lgeseg.models.training import hardware
from lgeseg.models.training.draws import Draws
from lgeseg.models.training.intensity_augmentation import change_appearance
from lgeseg.models.training.losses import UNLABELLED
from lgeseg.models.training.spatial_augmentation import (
    Heart,
    draw_crop,
    draw_positions,
    heart_of,
    near_heart,
    sample,
)
from lgeseg.schemas.recipe import Recipe

_SHUFFLED_SLICES = 100_000


class Prepared(NamedTuple):
    """A labelled volume as `models.preprocessing` leaves it."""

    image: tf.Tensor  # float32 [slices, rows, columns]
    shares: tf.Tensor  # uint8 [slices, rows, columns, labels]
    labelled: tf.Tensor  # bool [labels]: those that the shares speak of
    slice_mm: tf.Tensor  # float32 []
    teaches_scar: tf.Tensor = False  # bool []: it is LGE, and a person has labelled its scar


class _Slice(NamedTuple):
    pixels: tf.Tensor  # uint8 [rows, columns, 1 + labels]: the image, then the shares
    grey_range: tf.Tensor  # float32 [2]: the image's values at 0 and at 255
    heart: Heart
    labelled: tf.Tensor
    teaches_scar: tf.Tensor


def patch_batches(
    pools: Sequence[tuple[tf.data.Dataset, float]],
    recipe: Recipe,
    batch_size: int,
    seed: int,
    skip: int = 0,
) -> tf.data.Dataset:
    """Batches of (image, shares), drawn from datasets of `Prepared` volumes at the given rates.

    The seed fixes the whole stream, so a resumed run skips the batches that it has had.
    """
    slices = tf.data.Dataset.sample_from_datasets(
        [
            volumes.flat_map(_slices).cache().shuffle(_SHUFFLED_SLICES, seed).repeat()
            for volumes, _ in pools
        ],
        weights=[rate for _, rate in pools],
        seed=seed,
    )
    # A GPU would wait for one core's patches. On a CPU, more workers only take cores from the step.
    workers = tf.data.AUTOTUNE if hardware.has_gpu() else None
    return (
        tf.data.Dataset.zip(slices, tf.data.Dataset.random(seed))
        .skip(skip * batch_size)
        .map(lambda one, seed: _patch(one, Draws(seed), recipe), num_parallel_calls=workers)
        .batch(batch_size, drop_remainder=True)
        .prefetch(4)
    )


def _slices(volume: Prepared) -> tf.data.Dataset:
    # CLAHE leaves 256 grey levels, so a byte holds a pixel and a large cohort fits in memory.
    low, high = tf.reduce_min(volume.image), tf.reduce_max(volume.image)
    grey = tf.cast(tf.round(tf.math.divide_no_nan(volume.image - low, high - low) * 255), tf.uint8)
    heart = heart_of(volume.shares)
    pixels = tf.concat([grey[..., None], volume.shares], axis=-1)
    return tf.data.Dataset.from_tensor_slices(pixels).map(
        lambda one: _Slice(one, tf.stack([low, high]), heart, volume.labelled, volume.teaches_scar)
    )


def _patch(one: _Slice, draws: Draws, recipe: Recipe) -> tuple[tf.Tensor, tf.Tensor]:
    positions = draw_positions(draws, one.heart, tf.shape(one.pixels)[:2], recipe)
    patch = sample(one.pixels, positions) / 255
    image, shares = change_appearance(
        draws, patch[0], patch[1:], one.teaches_scar, recipe.augmentation
    )
    image *= draw_crop(draws, one.heart, positions, recipe)
    image = one.grey_range[0] + image * (one.grey_range[1] - one.grey_range[0])
    if recipe.network.standardise_input:
        image = standardise(image)
    shift = recipe.augmentation.intensity_shift
    image = image * draws.factor(1 + shift) + draws.uniform(-1, 1) * shift
    # Away from the heart every mask is right. Left free there, the RV spreads over air and gut.
    unknown = ~one.labelled[:, None, None] & near_heart(one.heart, positions, recipe)
    shares = tf.where(unknown, UNLABELLED, shares)
    return image[..., None], tf.transpose(shares, [1, 2, 0])
