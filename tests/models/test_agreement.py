"""Pseudo-labels for what a mask does not label."""

import numpy as np
import pytest
import tensorflow as tf

from lgeseg.models.training.agreement import with_pseudo_labels
from lgeseg.models.training.losses import UNLABELLED
from lgeseg.models.training.patches import Prepared, patch_batches
from lgeseg.schemas.labels import STRUCTURES, Label
from lgeseg.schemas.recipe import Augmentation, Inference, Network, Recipe

RECIPE = Recipe(
    network=Network(standardise_input=False),
    inference=Inference(zoom=1),
    augmentation=Augmentation(
        upright=1, anywhere=0, crop=0, contrast=0, scar=0, magnitude=0, intensity_shift=0
    ),
)


def oracle(image):
    """Reads each grey level as the label of that number, and all the wall as scar."""
    return tf.concat([-20 * tf.square(image - [0.0, 1, 2, 3]), 0 * image + [9.0, -9]], -1)


def heart(side_px):
    """Its RV lies to the right of its LV."""
    rows, columns = np.ogrid[:side_px, :side_px]
    from_lv = np.hypot(rows - 70, columns - 60)
    rv = np.hypot(rows - 70, columns - 90) < 18
    return np.stack([np.select([from_lv < 14, from_lv < 21, rv], [2, 1, 3])] * 4)


def guessed(*pairs, known=STRUCTURES):
    volumes = [
        Prepared(
            tf.constant(image, tf.float32),
            tf.constant(255 * (mask[..., None] == [1, 2, -1, -1, -1]), tf.uint8),
            tf.constant([True, True, False, False, False]),
            tf.constant(8.0),
        )
        for image, mask in pairs
    ]
    return with_pseudo_labels(tf.data.experimental.from_list(volumes), oracle, known, RECIPE)


def test_an_unlabelled_rv_is_guessed_and_the_mask_is_kept():
    pairs = [(heart(side_px), np.roll(heart(side_px), 2, axis=2)) for side_px in (150, 170)]
    for volume, (image, mask) in zip(guessed(*pairs), pairs, strict=True):
        shares, labelled = volume.shares.numpy(), np.isin(mask, (1, 2))
        assert np.array_equal(shares[..., :2] == 255, mask[..., None] == [1, 2])
        assert np.array_equal(shares[..., 2] == 255, (image == 3) & ~labelled)


def test_a_guess_from_another_place_is_dropped():
    [volume] = guessed((heart(200), np.roll(heart(200), 80, axis=1)))
    assert not np.any(volume.shares[..., 2]) and not volume.labelled[2]


def test_a_guess_turns_patches_upright_and_is_a_target():
    volumes = guessed((heart(150), heart(150)))
    images, shares = next(iter(patch_batches([(volumes, 1.0)], RECIPE, 16, 0)))
    assert np.mean(shares[..., 2][images[..., 0] > 2.9]) > 0.9
    for image, lv in zip(images[..., 0], shares[..., 1], strict=True):
        assert np.argwhere(image > 2.5)[:, 0].mean() > np.argwhere(lv > 0.5)[:, 0].mean() + 15


@pytest.mark.parametrize("known", [STRUCTURES, tuple(Label)])
def test_scar_is_guessed_within_the_masks_wall_by_a_model_that_knows_it(known):
    image, mask = heart(150), np.roll(heart(150), 2, axis=2)
    [volume] = guessed((image, mask), known=known)
    assert volume.labelled[3] == (Label.Scar in known)
    assert np.array_equal(
        volume.shares[..., 3] > 0, (image == 1) & (mask == 1) & volume.labelled[3]
    )


def test_an_unlabelled_rv_is_background_only_far_from_the_heart():
    wide = np.pad(heart(150), ((0, 0), (0, 0), (0, 200)))
    [volume] = guessed((0 * wide, wide))
    volumes = tf.data.Dataset.from_tensors(volume._replace(image=tf.constant(wide, tf.float32)))
    anywhere = RECIPE.augmentation.model_copy(update={"anywhere": 0.5})
    recipe = RECIPE.model_copy(update={"augmentation": anywhere})
    images, shares = next(iter(patch_batches([(volumes, 1.0)], recipe, 32, 0)))
    rv = shares.numpy()[..., 2]
    assert np.unique(rv[images[..., 0] > 2.5]).tolist() == [UNLABELLED]
    assert (rv == 0).mean() > 0.1
