"""The whole method as one SavedModel in stock ops: raw voxels in, cleaned labels out."""

from collections.abc import Callable, Sequence
from pathlib import Path

import tensorflow as tf

from lgeseg.models.inference.segmentation import segment
from lgeseg.models.networks import build_network
from lgeseg.models.training.checkpoint import Arrays
from lgeseg.schemas import features, limits
from lgeseg.schemas.labels import MaskValues
from lgeseg.schemas.model_card import SIGNATURE
from lgeseg.schemas.recipe import Recipe

RECORDS_SIGNATURE = "segment_records"
_WEIGHTS_FILE = "network.weights.h5"

# From an image and its spacing to the prepared image.
type Prepare = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def export(
    folder: Path,
    members: Sequence[Arrays],
    prepare: Prepare,
    needs: object,
    recipe: Recipe,
    values: MaskValues,
) -> None:
    """Saves the ensemble of `members`, in float32. `needs` is whatever `prepare` keeps alive."""
    networks = [build_network(recipe.network, weights) for weights in members]

    @tf.function(
        input_signature=[
            tf.TensorSpec([None, None, None], tf.float32, "image"),
            tf.TensorSpec([3], tf.float32, "spacing"),
        ]
    )
    def serve(image: tf.Tensor, spacing: tf.Tensor) -> dict[str, tf.Tensor]:
        image, spacing = _checked(image, spacing)
        size = tf.shape(image)[1:]
        labels, confidence = segment(networks, prepare(image, spacing), spacing[0], size, recipe)
        is_heart = confidence >= recipe.inference.least_confidence
        return {
            "labels": labels * tf.cast(is_heart, tf.uint8),
            "confidence": confidence,
            "mask_values": tf.constant(values.table, tf.int64),
        }

    @tf.function(
        input_signature=[
            tf.TensorSpec([None, 1], tf.string, features.IMAGE),
            tf.TensorSpec([None, 3], tf.float32, features.SPACING),
        ]
    )
    def segment_records(images: tf.Tensor, spacings: tf.Tensor) -> dict[str, tf.Tensor]:
        """For TFMA, which passes a batch of records' features and wants one value for each."""

        def one(record: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            image = tf.io.parse_tensor(record[0][0], tf.float32)
            return tf.io.serialize_tensor(serve(image, record[1])["labels"])

        batch = (images, spacings)
        return {
            "labels": tf.map_fn(one, batch, fn_output_signature=tf.string, parallel_iterations=1)
        }

    module = tf.Module()
    module.needs = needs
    # A session, and so TensorFlow Serving, cannot restore variables tracked through Keras 3.
    module.weights = [weight.value for network in networks for weight in network.weights]
    tf.saved_model.save(module, str(folder), {SIGNATURE: serve, RECORDS_SIGNATURE: segment_records})


def save_weights(folder: Path, weights: Arrays, recipe: Recipe) -> None:
    """Keras 3 cannot load a SavedModel, so a model that others start from carries its weights."""
    build_network(recipe.network, weights).save_weights(folder / _WEIGHTS_FILE)


def load_weights(folder: Path, recipe: Recipe) -> Arrays:
    network = build_network(recipe.network)
    network.load_weights(folder / _WEIGHTS_FILE)
    return list(network.get_weights())


def _checked(image: tf.Tensor, spacing: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Fails with INVALID_ARGUMENT on a scan past `limits`. No message holds a voxel."""
    # A session does not hold what it is fed to the signature's shapes.
    image = tf.ensure_shape(image, [None, None, None], name="image_must_be_slices_rows_columns")
    spacing = tf.ensure_shape(spacing, [3], name="spacing_must_be_three_numbers")
    shape = tf.shape(image, tf.int64)
    least, most = zip(limits.SLICE_MM, limits.PIXEL_MM, limits.PIXEL_MM, strict=True)
    low, high = tf.reduce_min(image), tf.reduce_max(image)
    rules = {
        f"image has the wrong size: {limits.SIZE_RULE}": [
            shape >= [1, limits.MIN_SIDE_PX, limits.MIN_SIDE_PX],
            shape[0] <= limits.MAX_SLICES,
            tf.reduce_prod(shape) <= limits.MAX_VOXELS,
        ],
        f"spacing is impossible: {limits.SPACING_RULE}": [
            (spacing >= least) & (spacing <= most),
            tf.cast(shape[1:], tf.float32) * spacing[1:] <= limits.MAX_SIDE_MM,
        ],
        "image has voxels that are NaN or infinite": [tf.math.is_finite(image)],
        "image is blank: every voxel has one value": [low < high],
    }
    passed: list[tf.Operation] = []
    for message, conditions in rules.items():
        with tf.control_dependencies(passed[-1:]):
            holds = tf.reduce_all([tf.reduce_all(condition) for condition in conditions])
            passed.append(tf.raw_ops.Assert(condition=holds, data=[tf.constant(message)]))
    with tf.control_dependencies(passed):
        return tf.identity(image), tf.identity(spacing)
