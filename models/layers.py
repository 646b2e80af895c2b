"""The layers that both networks are made of, on TensorFlow's fastest CPU kernels."""

from typing import Any

import keras
import tensorflow as tf

Shape = tuple[int | None, ...]


class ConvBlock(keras.layers.Layer):
    """Convolution, batch normalisation and ReLU.

    Training uses the fused batch-norm op, which Keras 3's own layer does not. Inference folds the
    normalisation into the kernel.
    """

    _EPSILON = 1e-3
    _MOMENTUM = 0.97

    def __init__(self, width: int, size: int = 3, stride: int = 1, dilation: int = 1) -> None:
        super().__init__(autocast=False)
        self.width, self.size, self.stride, self.dilation = width, size, stride, dilation

    def build(self, shape: Shape) -> None:
        def vector(start: str, **options: Any) -> keras.Variable:
            return self.add_weight(shape=(self.width,), initializer=start, **options)

        kernel_shape = (self.size, self.size, shape[-1], self.width)
        self.kernel = self.add_weight(shape=kernel_shape, initializer="he_normal", name="kernel")
        self.gamma = vector("ones", name="gamma", autocast=False)
        self.beta = vector("zeros", name="beta", autocast=False)
        running = {"autocast": False, "trainable": False, "aggregation": "mean"}
        self.mean = vector("zeros", name="mean", **running)
        self.variance = vector("ones", name="variance", **running)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            scale = self.gamma * tf.math.rsqrt(self.variance + self._EPSILON)
            bias = tf.cast(self.beta - self.mean * scale, self.compute_dtype)
            folded = tf.cast(self.kernel, tf.float32) * scale
            return tf.nn.relu(tf.nn.bias_add(self._convolve(x, folded), bias))
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            self._convolve(x, self.kernel), self.gamma, self.beta, epsilon=self._EPSILON
        )
        self.mean.assign_sub((1 - self._MOMENTUM) * (self.mean - mean))
        self.variance.assign_sub((1 - self._MOMENTUM) * (self.variance - variance))
        return tf.nn.relu(y)

    def _convolve(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        x, kernel = tf.cast(x, self.compute_dtype), tf.cast(kernel, self.compute_dtype)
        if self.dilation > 1:
            # Unlike conv2d, this has a gradient on every CPU when dilated.
            return tf.nn.convolution(x, kernel, padding="SAME", dilations=self.dilation)
        return tf.nn.conv2d(x, kernel, self.stride, "SAME")

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], None, None, self.width)


class Unfold(keras.layers.Layer):
    """Doubles rows and columns by laying each pixel's channels out over a 2 x 2 square."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.depth_to_space(x, 2)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], None, None, (shape[-1] or 0) // 4)
