"""A network's labels beside a prepared volume's mask: to score it, or to fill the mask's gaps."""

import tensorflow as tf

from lgeseg.models.inference.segmentation import segment
from lgeseg.models.inference.window import Logits
from lgeseg.models.training.patches import Prepared
from lgeseg.schemas.labels import CLASSES
from lgeseg.schemas.recipe import Recipe

# Below this, the network has not found the heart that the mask shows.
_LEAST_DICE = 0.5


@tf.function(reduce_retracing=True)
def compare(network: Logits, volume: Prepared, recipe: Recipe) -> tuple[tf.Tensor, tf.Tensor]:
    """The network's own shares, 0 or 1, and their mean Dice over the labelled structures."""
    size = tf.shape(volume.image)[1:]
    labels = segment([network], volume.image, volume.slice_mm, size, recipe).labels
    predicted = tf.one_hot(tf.cast(labels, tf.int32) - 1, CLASSES - 1)
    true = tf.cast(volume.shares > 127, tf.float32)
    both, total = (tf.reduce_sum(t, [0, 1, 2]) for t in (predicted * true, predicted + true))
    return predicted, tf.reduce_mean(tf.boolean_mask((2 * both + 1) / (total + 1), volume.labelled))


def with_guesses(volumes: tf.data.Dataset, network: Logits, recipe: Recipe) -> tf.data.Dataset:
    """Fills in the structures that masks do not label, and still marks them as unlabelled.

    The loss ignores the guesses. Augmentation needs them: with no RV, it cannot tell which way a
    heart faces.
    """

    def filled(volume: Prepared) -> Prepared:
        predicted, dice = compare(network, volume, recipe)
        if dice < _LEAST_DICE:
            return volume
        free = 255 - tf.reduce_sum(tf.cast(volume.shares, tf.float32), axis=-1, keepdims=True)
        guesses = tf.saturate_cast(predicted * free, tf.uint8)
        return volume._replace(shares=tf.where(volume.labelled, volume.shares, guesses))

    return tf.data.experimental.from_list([filled(volume) for volume in volumes])
