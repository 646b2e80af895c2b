"""The whole method as one SavedModel in stock ops: raw voxels in, cleaned labels out."""

from collections.abc import Callable, Collection, Sequence
from functools import partial, reduce
from operator import or_
from pathlib import Path

import tensorflow as tf

from lgeseg.models.inference.segmentation import Segmentation, segment
from lgeseg.models.inference.window import Logits
from lgeseg.models.networks import build_network
from lgeseg.models.weights import Arrays
from lgeseg.schemas import features, limits
from lgeseg.schemas.labels import STRUCTURES, Label
from lgeseg.schemas.model_card import CARD_SIGNATURE, SIGNATURE, ModelCard
from lgeseg.schemas.recipe import Recipe

RECORDS_SIGNATURE = "segment_records"
_WRONG_SIZE = f"image has the wrong size: {limits.SIZE_RULE}"
# AutoGraph would rewrite every function that these call, for seconds, and none needs it.
_traced = partial(tf.function, autograph=False)

# From an image and its spacing to the prepared image.
type Prepare = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def export(
    folder: Path,
    members: Sequence[Arrays],
    prepare: Prepare,
    needs: object,
    recipe: Recipe,
    card: ModelCard,
    out_of_fold: Sequence[Arrays] = (),
) -> None:
    """Saves the ensemble of `members`, in float32. `needs` is whatever `prepare` keeps alive.

    `out_of_fold` has a network for each fold of patients, trained without them. For the Evaluator,
    it segments that fold's records. They may be the members themselves.
    """
    networks = [build_network(recipe.network, weights) for weights in members]
    others = () if out_of_fold is members else out_of_fold
    scorers = [build_network(recipe.network, weights) for weights in others]

    def run(chosen: Sequence[Logits], image: tf.Tensor, spacing: tf.Tensor) -> Segmentation:
        image, spacing = _checked(image, spacing)
        # A stack gets one mask, whichever end it is stored from. The order is its own inverse.
        order = tf.range(tf.shape(image)[0])
        order = tf.where(tf.reduce_sum(image[0]) > tf.reduce_sum(image[-1]), order[::-1], order)
        prepared = prepare(tf.gather(image, order), spacing)
        found = segment(chosen, prepared, spacing[0], tf.shape(image)[1:], recipe)
        is_heart = found.confidence >= recipe.inference.least_confidence
        return found._replace(labels=tf.gather(found.labels, order) * tf.cast(is_heart, tf.uint8))

    volume = [
        tf.TensorSpec([None, None, None], tf.float32, "image"),
        tf.TensorSpec([3], tf.float32, "spacing"),
    ]
    by_ensemble = _traced(partial(run, networks), input_signature=volume)

    @_traced(input_signature=volume)
    def serve(image: tf.Tensor, spacing: tf.Tensor) -> dict[str, tf.Tensor]:
        labels, confidence, scar_confidence = by_ensemble(image, spacing)
        outputs = {
            "labels": _limited_to(labels, STRUCTURES),
            "confidence": confidence,
            "mask_values": tf.constant(card.mask_values.table, tf.int64),
        }
        for finding in card.findings:
            inside = reduce(or_, (labels == inner.value for inner in finding.contents))
            outputs[finding.name.lower()] = tf.cast(inside, tf.uint8)
        return outputs | ({"scar_confidence": scar_confidence} if card.findings else {})

    def unseen(fold: tf.Tensor, slices: tf.Tensor) -> tf.Tensor:
        choices = [partial(network, slices) for network in scorers or networks]
        return tf.switch_case(tf.cast(fold, tf.int32), choices)

    def to_score(image: tf.Tensor, spacing: tf.Tensor, fold: tf.Tensor) -> tf.Tensor:
        if not out_of_fold:
            return by_ensemble(image, spacing).labels
        return tf.cond(
            fold >= 0,
            lambda: run([partial(unseen, fold)], image, spacing).labels,
            lambda: by_ensemble(image, spacing).labels,
        )

    @_traced(
        input_signature=[
            tf.TensorSpec([None, 1], tf.string, features.IMAGE),
            tf.TensorSpec([None, 3], tf.float32, features.SPACING),
            tf.TensorSpec([None, 1], tf.int64, features.FOLD),
        ]
    )
    def segment_records(
        images: tf.Tensor, spacings: tf.Tensor, folds: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """For TFMA, which passes a batch of records' features and wants one value for each."""

        def answer(index: tf.Tensor, before: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            image, spacing, fold = _parsed(images[index, 0]), spacings[index], folds[index, 0]
            labels = _limited_to(to_score(image, spacing, fold), (*STRUCTURES, *card.findings))
            return index + 1, tf.concat([before, [tf.io.serialize_tensor(labels)]], axis=0)

        # map_fn would keep its strings in a list, which has no kernels on a GPU.
        _, answers = tf.while_loop(
            lambda index, _: index < tf.shape(images)[0],
            answer,
            (0, tf.zeros([0], tf.string)),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
            parallel_iterations=1,
        )
        return {"labels": answers}

    @_traced(input_signature=[tf.TensorSpec([1], tf.int32, "unused")])
    def model_card(_: tf.Tensor) -> dict[str, tf.Tensor]:
        """Servers do not hand out a model's files."""
        return {"card": tf.constant(card.model_dump_json())}

    module = tf.Module()
    module.needs = needs
    # A session, and so TensorFlow Serving, cannot restore variables tracked through Keras 3.
    module.weights = [weight.value for network in networks + scorers for weight in network.weights]
    signatures = {SIGNATURE: serve, RECORDS_SIGNATURE: segment_records, CARD_SIGNATURE: model_card}
    tf.saved_model.save(module, str(folder), signatures)
    card.write(folder)


def _limited_to(labels: tf.Tensor, kept: Collection[Label]) -> tf.Tensor:
    for label in reversed(Label):
        if label not in kept:
            # Arithmetic, because tf.where is slow on a whole volume of bytes.
            labels -= tf.cast(labels == label.value, tf.uint8) * (label - (label.within or 0))
    return labels


def _parsed(serialised: tf.Tensor) -> tf.Tensor:
    """A few bytes can describe a vast tensor of one value, so its size is checked first."""
    _, [shape] = tf.io.decode_proto(
        serialised, "tensorflow.TensorProto", ["tensor_shape"], [tf.string]
    )
    _, [axes] = tf.io.decode_proto(shape[0], "tensorflow.TensorShapeProto", ["dim"], [tf.string])
    _, [sizes] = tf.io.decode_proto(axes, "tensorflow.TensorShapeProto.Dim", ["size"], [tf.int64])
    fits = tf.reduce_prod(tf.cast(sizes, tf.float64)) <= limits.MAX_VOXELS
    with tf.control_dependencies(
        [tf.raw_ops.Assert(condition=fits, data=[tf.constant(_WRONG_SIZE)])]
    ):
        return tf.ensure_shape(tf.io.parse_tensor(serialised, tf.float32), [None] * 3)


def _checked(image: tf.Tensor, spacing: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Fails with INVALID_ARGUMENT on a scan past `limits`. No message holds a voxel."""
    # A session does not hold what it is fed to the signature's shapes.
    image = tf.ensure_shape(image, [None, None, None], name="image_must_be_slices_rows_columns")
    spacing = tf.ensure_shape(spacing, [3], name="spacing_must_be_three_numbers")
    shape = tf.shape(image, tf.int64)
    least, most = zip(limits.SLICE_MM, limits.PIXEL_MM, limits.PIXEL_MM, strict=True)
    low, high = tf.reduce_min(image), tf.reduce_max(image)
    rules = {
        _WRONG_SIZE: [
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
