"""Random numbers that depend on a seed alone, so that parallel augmentation is repeatable."""

import itertools
import math
from collections.abc import Callable, Sequence

import tensorflow as tf


class Draws:
    """Each call made while a function is traced gets its own stream of the one seed."""

    def __init__(self, seed: tf.Tensor) -> None:
        self._seeds = (tf.stack([seed, stream]) for stream in itertools.count())

    def uniform(self, low: float, high: float, shape: Sequence[int] = ()) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, next(self._seeds), low, high)

    def normal(self, shape: Sequence[int] = ()) -> tf.Tensor:
        return tf.random.stateless_normal(shape, next(self._seeds))

    def factor(self, most: float, shape: Sequence[int] = ()) -> tf.Tensor:
        """Between `1 / most` and `most`, as often below 1 as above."""
        return tf.exp(self.uniform(-1, 1, shape) * math.log(most))

    def chance(self, probability: float | tf.Tensor) -> tf.Tensor:
        return self.uniform(0, 1) < probability

    def field(self, size_px: int, knots: int) -> tf.Tensor:
        """A smooth `[size_px, size_px]` field through `knots` x `knots` standard normal values."""
        basis = tf.image.resize(tf.eye(knots)[..., None], (size_px, knots), "bicubic")[..., 0]
        return tf.matmul(basis @ self.normal((knots, knots)), basis, transpose_b=True)

    def sometimes[T](
        self, probability: float | tf.Tensor, change: Callable[[T], T], before: T
    ) -> T:
        after: T = tf.cond(self.chance(probability), lambda: change(before), lambda: before)
        return after
