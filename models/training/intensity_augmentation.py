"""Changes how a patch looks: painted scar, contrast, a bias field and noise.

Images are `[rows, columns]`, roughly from 0 to 1. Shares are `[labels, rows, columns]`.
"""

import tensorflow as tf

from lgeseg.models.training.draws import Draws
from lgeseg.schemas.recipe import Augmentation

# Real scar labels have more to teach than paint has, so their scans are painted less often.
_PAINT_OVER_SCAR = 0.35
_PAINTED_WITH_MVO = 0.3


def change_appearance(
    draws: Draws,
    image: tf.Tensor,
    shares: tf.Tensor,
    teaches_scar: tf.Tensor,
    settings: Augmentation,
) -> tuple[tf.Tensor, tf.Tensor]:
    contrast = settings.contrast
    image = draws.sometimes(settings.magnitude, lambda x: _as_magnitude(draws, x, shares), image)
    image = draws.sometimes(contrast * 0.6, lambda x: _tissue_contrast(draws, x, shares), image)
    painted = settings.scar * tf.where(teaches_scar, _PAINT_OVER_SCAR, 1.0)
    image, shares = draws.sometimes(painted, lambda x: paint_scar(draws, *x), (image, shares))
    image = draws.sometimes(contrast * 0.4, lambda x: _intensity_curve(draws, x), image)
    image = draws.sometimes(contrast, lambda x: _bias_field_and_gamma(draws, x), image)
    image = draws.sometimes(contrast * 0.25, lambda x: _blur(x, 3), image)
    return draws.sometimes(contrast * 0.7, lambda x: _add_noise(draws, x), image), shares


def paint_scar(draws: Draws, image: tf.Tensor, shares: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Brightens part of the wall, from the cavity outwards, as gadolinium does in an infarct.

    Scar is often as bright as blood, which is what makes LGE hard. Some has a dark core (MVO),
    where blocked capillaries keep the contrast agent out. Returns the image and the new shares.
    """
    size_px = image.shape[0]
    myo, lv, rv, own_scar, own_mvo = tf.unstack(shares)
    near_cavity, near_outside = _blur(lv, 13), _blur(1 - lv - myo, 13)
    depth = (near_outside + 0.01) / (near_cavity + near_outside + 0.02)

    territory = draws.field(size_px, knots=5) + draws.uniform(-0.5, 0.9)
    ragged = draws.field(size_px, knots=24)
    reach = tf.minimum(1.5 * territory, draws.uniform(0.4, 1.8)) + ragged * draws.uniform(0, 0.3)
    # A fresh infarct swells into the cavity.
    swelling = tf.clip_by_value(territory, 0, 1) * draws.uniform(0, 1) * _blur(myo, 13)
    swollen = lv * tf.clip_by_value(12 * (swelling - 0.08), 0, 1)
    scar = myo * tf.sigmoid(8 * (reach - depth)) + swollen
    # Blood stays apart from a core, which starts a little way into the wall or at its very edge.
    core_depth = tf.abs(depth - draws.uniform(0.15, 0.4))
    core = tf.sigmoid(14 * (0.4 * reach - 0.22 + 0.08 * ragged - core_depth))
    core *= tf.cast(draws.chance(_PAINTED_WITH_MVO), tf.float32)

    muscle, blood = _mean_within(image, myo - own_scar), _mean_within(image, lv)
    # Contrast washes out of blood sooner than out of scar.
    washout = draws.uniform(0.5, 1) ** tf.cast(blood > 0.6, tf.float32)
    image *= 1 + (washout - 1) * (lv + rv)
    brightness = tf.maximum(blood * washout, muscle + 0.1) * 1.3 * draws.factor(1.55)
    texture = 0.5 * (image - muscle) * (myo - own_scar) + draws.uniform(0.02, 0.12) * ragged
    darkening = core * (muscle - brightness) * draws.uniform(0.6, 1)
    # Thick slices blur the edge of real scar, so that it does not give the label's edge away.
    image += _blur(scar, 3) * (brightness + texture + darkening - image)
    findings = [tf.maximum(own_scar, scar), own_mvo * (1 - scar) + scar * core]
    return image, tf.stack([myo + swollen, lv - swollen, rv, *findings])


def _as_magnitude(draws: Draws, image: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    """Inversion recovery nulls a tissue, here one up to as bright as remote muscle. A magnitude
    image loses the sign of all that is darker, and its noise is Rician (Gudbjartsson 1995).
    """
    myo, _, _, scar, _ = tf.unstack(shares)
    null = tf.minimum(_mean_within(image, myo - scar), 0.5) * draws.uniform(0.3, 1.05)
    signal = (image - null) / (1 - null)
    # Air and lung have no signal to rebound with.
    signal = tf.maximum(signal, -signal * draws.uniform(0, 0.4))
    real, imaginary = tf.unstack(draws.normal([2, *image.shape]) * draws.uniform(0, 0.05))
    return tf.sqrt(tf.square(signal + real) + tf.square(imaginary))


def _tissue_contrast(draws: Draws, image: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    """A gain for muscle and one for blood: both vary with the inversion time and the dose."""
    myo, lv, rv, scar, _ = tf.unstack(shares)
    blood = draws.uniform(0.6, 1.2) * draws.factor(1.15, [2])
    gains = tf.concat([[draws.uniform(0.3, 1.4)], blood], axis=0)
    # A sharp step at the scar's edge would give its label away.
    remote = myo * (1 - tf.minimum(1.5 * _blur(scar, 5), 1))
    return image * (1 + tf.tensordot(gains - 1, tf.stack([remote, lv, rv]), axes=1))


def _intensity_curve(draws: Draws, image: tf.Tensor) -> tf.Tensor:
    ripple = tf.sin(image * draws.uniform(3, 9) + draws.uniform(0, 6.3))
    return image + ripple * draws.uniform(0, 0.18)


def _bias_field_and_gamma(draws: Draws, image: tf.Tensor) -> tf.Tensor:
    """A coil's uneven sensitivity is a smooth factor (Van Leemput et al. 1999)."""
    log_bias = draws.field(image.shape[0], knots=4) * draws.uniform(0, 0.25)
    return tf.exp(tf.math.log(tf.maximum(image, 1e-3)) * draws.factor(1.6) + log_bias)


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
