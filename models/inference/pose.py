"""Which way a heart faces. Training and inference both turn hearts to face one way by this."""

import tensorflow as tf


def facing(shares: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The angle from the downward direction to that from LV to RV, and whether both are there.

    `shares` is `[slices, rows, columns, labels]`: how much of each pixel they fill.
    """
    filled = tf.reduce_sum(tf.cast(shares[..., :3], tf.float32), axis=0)
    area = tf.reduce_sum(filled, axis=[0, 1])

    def step_along(profile: tf.Tensor) -> tf.Tensor:
        index = tf.cast(tf.range(tf.shape(profile)[0]), tf.float32)
        _, lv, rv = tf.unstack(tf.math.divide_no_nan(tf.tensordot(index, profile, 1), area), 3)
        return rv - lv

    down, across = (step_along(tf.reduce_sum(filled, axis=other)) for other in (1, 0))
    return tf.atan2(across, down), tf.reduce_all(area[1:] > 0)
