"""Changes how a patch looks: painted scar, contrast, shading and noise.

Images are `[rows, columns]`, roughly from 0 to 1. Shares are `[3, rows, columns]`: Myo, LV, RV.
"""

import tensorflow as tf

from lgeseg.models.training.draws import Draws
from lgeseg.schemas.recipe import Augmentation


def change_appearance(
    draws: Draws, image: tf.Tensor, shares: tf.Tensor, settings: Augmentation
) -> tuple[tf.Tensor, tf.Tensor]:
    image = draws.sometimes(settings.contrast * 0.6, lambda x: _retint(draws, x, shares), image)
    image, shares = draws.sometimes(settings.scar, lambda x: paint_scar(draws, *x), (image, shares))
    image = draws.sometimes(settings.contrast * 0.4, lambda x: _bend_greys(draws, x), image)
    image = draws.sometimes(settings.contrast, lambda x: _shade(draws, x), image)
    image = draws.sometimes(settings.contrast * 0.25, lambda x: _blur(x, 3), image)
    return draws.sometimes(settings.contrast * 0.7, lambda x: _add_noise(draws, x), image), shares


def paint_scar(draws: Draws, image: tf.Tensor, shares: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Brightens part of the wall, from the cavity outwards, as gadolinium does in an infarct.

    Scar is often as bright as blood, which is what makes LGE hard. Some has a dark core, where
    blocked capillaries keep the contrast agent out. Returns the image and the new shares.
    """
    size_px = image.shape[0]
    myo, lv = shares[0], shares[1]
    near_cavity, near_outside = _blur(lv, 13), _blur(1 - lv - myo, 13)
    depth = (near_outside + 0.01) / (near_cavity + near_outside + 0.02)

    territory = draws.field(size_px, knots=5) + draws.uniform(-0.3, 0.9)
    ragged = draws.field(size_px, knots=24)
    reach = tf.minimum(1.5 * territory, draws.uniform(0.4, 1.8)) + ragged * draws.uniform(0, 0.3)
    # A fresh infarct swells into the cavity.
    swelling = tf.clip_by_value(territory, 0, 1) * draws.uniform(0, 1) * _blur(myo, 13)
    swollen = lv * tf.clip_by_value(12 * (swelling - 0.08), 0, 1)
    # Thick slices blur the edge of real scar, so that it does not give the label's edge away.
    scar = _blur(myo * tf.sigmoid(8 * (reach - depth)) + swollen, 3)
    core = tf.sigmoid(10 * (0.5 * reach - 0.3 - depth)) * tf.cast(draws.chance(0.2), tf.float32)

    muscle, blood = _mean_within(image, myo), _mean_within(image, lv)
    # Contrast washes out of blood sooner than out of scar.
    washout = draws.uniform(0.5, 1) ** tf.cast(blood > 0.6, tf.float32)
    image *= 1 + (washout - 1) * (lv + shares[2])
    brightness = tf.maximum(blood * washout, muscle + 0.1) * 1.3 * draws.factor(1.55)
    texture = 0.5 * (image - muscle) * myo + draws.uniform(0.02, 0.12) * ragged
    image += scar * (brightness + texture + core * (muscle - brightness) - image)
    return image, tf.stack([myo + swollen, lv - swollen, shares[2]])


def _retint(draws: Draws, image: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    """A gain for muscle and one for blood: both vary with the inversion time and the dose."""
    blood = draws.uniform(0.6, 1.2) * draws.factor(1.15, [2])
    gains = tf.concat([[draws.uniform(0.3, 1.4)], blood], axis=0)
    return image * (1 + tf.tensordot(gains - 1, shares, axes=1))


def _bend_greys(draws: Draws, image: tf.Tensor) -> tf.Tensor:
    ripple = tf.sin(image * draws.uniform(3, 9) + draws.uniform(0, 6.3))
    return image + ripple * draws.uniform(0, 0.18)


def _shade(draws: Draws, image: tf.Tensor) -> tf.Tensor:
    """A coil's uneven sensitivity, and a gamma curve."""
    shading = draws.field(image.shape[0], knots=4) * draws.uniform(0, 0.25)
    return tf.exp(tf.math.log(tf.maximum(image, 1e-3)) * draws.factor(1.6) + shading)


def _add_noise(draws: Draws, image: tf.Tensor) -> tf.Tensor:
    noise = draws.normal(image.shape)
    grain = draws.sometimes(0.5, lambda x: 3 * _blur(x, 3), noise)
    return image + grain * draws.uniform(0, 0.25) * tf.math.reduce_std(image)


def _blur(image: tf.Tensor, width_px: int) -> tf.Tensor:
    """A triangular kernel, as two matrix products: far faster than a one-channel convolution."""
    index = tf.range(image.shape[0], dtype=tf.float32)
    weights = tf.nn.relu((width_px + 1) / 2 - tf.abs(index[:, None] - index))
    weights /= tf.reduce_sum(weights, axis=1, keepdims=True)
    return tf.matmul(weights @ image, weights, transpose_b=True)


def _mean_within(image: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(tf.reduce_sum(image * share), tf.reduce_sum(share))
