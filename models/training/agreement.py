"""A network's labels beside a prepared volume's mask: to score it, or to fill the mask's gaps."""

import zlib
from collections.abc import Collection

import tensorflow as tf

from lgeseg.models.inference.segmentation import segment
from lgeseg.models.inference.window import Logits
from lgeseg.models.preprocessing import regions
from lgeseg.models.training.patches import Prepared
from lgeseg.schemas.labels import STRUCTURES, Label
from lgeseg.schemas.recipe import Recipe

# Below this, the network has not found the heart that the mask shows.
_LEAST_DICE = 0.5


@tf.function(reduce_retracing=True, autograph=False)
def compare(network: Logits, volume: Prepared, recipe: Recipe) -> tuple[tf.Tensor, tf.Tensor]:
    """The network's own shares, 0 or 1, and their mean Dice over the labelled structures."""
    size = tf.shape(volume.image)[1:]
    predicted = regions(segment([network], volume.image, volume.slice_mm, size, recipe).labels)
    true = tf.cast(volume.shares > 127, tf.float32)
    both, total = (tf.reduce_sum(t, [0, 1, 2]) for t in (predicted * true, predicted + true))
    scored = volume.labelled & [label in STRUCTURES for label in Label]
    return predicted, tf.reduce_mean(tf.boolean_mask((2 * both + 1) / (total + 1), scored))


def with_pseudo_labels(
    volumes: tf.data.Dataset, network: Logits, known: Collection[Label], recipe: Recipe
) -> tf.data.Dataset:
    """Fills in what masks do not label with the network's own answer, for the labels `known` to it.

    Trained on those, a network keeps what it knew (Li and Hoiem 2017, learning without forgetting).
    A mask's own labels stay as they are.
    """

    def filled(volume: Prepared) -> Prepared:
        lacking = [label for label in Label if label in known and not volume.labelled[label - 1]]
        if not lacking:
            return volume
        predicted, dice = compare(network, volume, recipe)
        if dice < _LEAST_DICE:
            return volume
        shares = tf.unstack(tf.cast(volume.shares, tf.float32), axis=-1)
        free = 255 - tf.add_n(shares[: len(STRUCTURES)])
        for label in lacking:
            room = shares[label.within - 1] if label.within else free
            shares[label - 1] = predicted[..., label - 1] * room
        return volume._replace(
            shares=tf.saturate_cast(tf.stack(shares, axis=-1), tf.uint8),
            labelled=volume.labelled | [label in lacking for label in Label],
        )

    # Only the new labels are held, compressed, so that a large cohort takes little memory.
    masks = [(zlib.compress(one.shares.numpy(), 1), one.labelled) for one in map(filled, volumes)]
    return tf.data.Dataset.zip(volumes, tf.data.experimental.from_list(masks)).map(_relabelled)


def _relabelled(volume: Prepared, mask: tuple[tf.Tensor, tf.Tensor]) -> Prepared:
    shares = tf.io.decode_raw(tf.io.decode_compressed(mask[0], "ZLIB"), tf.uint8)
    shares = tf.ensure_shape(tf.reshape(shares, tf.shape(volume.shares)), volume.shares.shape)
    return volume._replace(shares=shares, labelled=mask[1])
