"""The optimiser and its learning-rate schedule."""

import math

import keras
import tensorflow as tf

from lgeseg.schemas.recipe import Optimisation, Stage


def build_optimiser(settings: Optimisation, stage: Stage) -> keras.optimizers.Optimizer:
    rate = stage.learning_rate
    if settings.schedule == "one-cycle":
        warm_up = stage.steps // 10
        rate = keras.optimizers.schedules.CosineDecay(
            rate / 25, stage.steps - warm_up, alpha=0.01, warmup_target=rate, warmup_steps=warm_up
        )
    kind = {"muon": ConvolutionMuon, "adam": keras.optimizers.AdamW}[settings.optimiser]
    optimiser = kind(rate, weight_decay=settings.weight_decay)
    optimiser.exclude_from_weight_decay(var_names=["gamma", "beta", "bias"])
    is_float16 = keras.config.dtype_policy().name == "mixed_float16"
    return ReplicaSafeLossScale(optimiser) if is_float16 else optimiser


class ReplicaSafeLossScale(keras.optimizers.LossScaleOptimizer):
    """Skips a step that overflowed on any device. Keras's own looks at the first device alone."""

    def check_finite(self, grads: list[tf.Tensor]) -> tf.Tensor:
        overflowed = 1 - tf.cast(super().check_finite(grads), tf.float32)
        return tf.distribute.get_replica_context().all_reduce("SUM", overflowed) == 0


class ConvolutionMuon(keras.optimizers.AdamW):
    """Muon (Jordan et al. 2024) for 3 x 3 kernels, and AdamW for every other variable.

    Muon makes a kernel's update orthogonal, so that all of its filters learn at one pace. Keras's
    own Muon leaves convolutions to AdamW.
    """

    _MOMENTUM = 0.9
    # The size of an update, as a share of the learning rate, which AdamW's variables also use.
    _UPDATE_RMS = 0.4

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self._trends = [self.add_variable_from_reference(v, "trend") for v in variables]

    def update_step(
        self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor
    ) -> None:
        if tuple(variable.shape[:-2]) != (3, 3):
            super().update_step(gradient, variable, learning_rate)
            return
        trend = self._trends[self._get_variable_index(variable)]
        updated = self._MOMENTUM * trend + gradient
        self.assign(trend, updated)
        filters = tf.reshape(gradient + self._MOMENTUM * updated, [-1, variable.shape[-1]])
        size = learning_rate * self._UPDATE_RMS * math.sqrt(max(filters.shape))
        self.assign_sub(variable, tf.reshape(orthogonalise(filters), variable.shape) * size)


def orthogonalise(matrix: tf.Tensor) -> tf.Tensor:
    """Moves a tall matrix's singular values near to 1, by four Newton-Schulz steps.

    The steps work on the small Gram matrix, so the tall one is multiplied only twice.
    """
    matrix /= tf.norm(matrix) + 1e-7
    gram = tf.matmul(matrix, matrix, transpose_a=True)
    identity = product = tf.eye(matrix.shape[1])
    for _ in range(4):
        step = 3.4445 * identity - 4.775 * gram + 2.0315 * (gram @ gram)
        product = step if product is identity else product @ step
        gram = step @ gram @ step
    return matrix @ product
