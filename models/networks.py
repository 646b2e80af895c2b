"""2D networks: `[slices, rows, columns, 1]` in, logits out, at any size.

Background and the structures share a softmax. Each finding then has a sigmoid: its probability,
given the label that it lies within.
"""

from collections.abc import Sized

import keras
from keras import KerasTensor, layers

from lgeseg.models.layers import ConvBlock, Unfold
from lgeseg.models.weights import Arrays
from lgeseg.schemas.labels import CLASSES, FINDINGS
from lgeseg.schemas.recipe import Network

_FINDING_LOGIT = -2.0


def build_network(settings: Network, weights: Arrays | None = None) -> keras.Model:
    image = keras.Input((None, None, 1))
    logits = {"compact": _compact, "paper": _paper}[settings.kind](
        image, settings.widths, FINDINGS if settings.findings else ()
    )
    network = keras.Model(image, layers.Identity(dtype="float32")(logits), name=settings.kind)
    if weights:
        network.set_weights(weights)
    return network


def _compact(image: KerasTensor, widths: tuple[int, ...], findings: Sized) -> KerasTensor:
    """A U-Net that works at half resolution and predicts four pixels for each of its own.

    On a CPU, layers at full resolution are bound by memory and cost more than all the others.
    """
    x = ConvBlock(widths[0])(ConvBlock(widths[0], size=4, stride=2)(image))
    skips = []
    for width in widths[1:]:
        skips.append(x)
        x = ConvBlock(width)(ConvBlock(width, stride=2)(x))
    for _ in range(2):
        x = x + ConvBlock(widths[-1])(x)
    for skip in reversed(skips):
        width = skip.shape[-1]
        x = ConvBlock(width)(Unfold()(layers.Conv2D(4 * width, 1, use_bias=False)(x)) + skip)
    return Unfold()(_classifier(findings, background_logit=2.5, pixels=4)(x))


def _paper(image: KerasTensor, widths: tuple[int, ...], findings: Sized) -> KerasTensor:
    """The dilated residual U-Net of Vesal, Ravikumar and Maier (STACOM 2019)."""
    x = image
    skips: list[KerasTensor] = []
    for width in widths:
        block = ConvBlock(width)(ConvBlock(width)(x))
        x = layers.Conv2D(width, 1, activation="relu")(_join(block, x)) if skips else block
        skips.append(block)
        x = layers.MaxPooling2D()(x)
    dilated = []
    for dilation in (1, 2, 4, 8):
        x = ConvBlock(2 * widths[-1], dilation=dilation)(x)
        dilated.append(x)
    x = layers.Add()(dilated)
    for skip in reversed(skips):
        width = skip.shape[-1]
        x = layers.Conv2D(width, 3, padding="same")(Unfold()(_join(x, x, x, x)))
        x = ConvBlock(width)(ConvBlock(width)(_join(skip, x)))
    return _classifier(findings, background_logit=5.0)(x)


def _classifier(findings: Sized, background_logit: float, pixels: int = 1) -> layers.Layer:
    """The last layer, which starts out about as sure of background as a patch warrants.

    From an even start, Dice alone lets one structure claim half of the background and keep it.
    """
    prior = pixels * ([background_logit] + [0] * (CLASSES - 1) + [_FINDING_LOGIT] * len(findings))
    return layers.Conv2D(len(prior), 1, bias_initializer=keras.initializers.Constant(prior))


def _join(*maps: KerasTensor) -> KerasTensor:
    return layers.Concatenate()(list(maps))
