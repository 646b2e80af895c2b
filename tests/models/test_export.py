import numpy as np
import pytest
import tensorflow as tf

from lgeseg.cohorts.phantom import make_phantom
from lgeseg.models.export import RECORDS_SIGNATURE, export
from lgeseg.models.networks import build_network
from lgeseg.models.preprocessing import prepare_image
from lgeseg.models.weights import read_weights
from lgeseg.schemas.model_card import ModelCard
from lgeseg.schemas.sequence import Sequence


def labels_of(model, image, fold=-1):
    [labels] = model.signatures[RECORDS_SIGNATURE](
        image=tf.constant([[image.SerializeToString()]]),
        spacing=tf.constant([[6, 1.1, 1.1]]),
        fold=tf.constant([[fold]], tf.int64),
    )["labels"]
    return tf.io.parse_tensor(labels, tf.uint8).numpy()


def test_a_fold_is_scored_by_its_own_network_and_none_of_those_is_served(model, tiny, tmp_path):
    def prepare(image, spacing):
        return prepare_image(image, spacing, tiny.recipe.preprocessing)

    untrained = build_network(tiny.recipe.network).get_weights()
    learnt = read_weights(model, untrained)
    card = ModelCard.read(model)
    export(tmp_path, [learnt], prepare, None, tiny.recipe, card, [untrained, learnt])
    np.testing.assert_equal(read_weights(tmp_path, untrained), learnt)
    image = tf.make_tensor_proto(make_phantom(1, Sequence.LGE).image)
    loaded = tf.saved_model.load(tmp_path)
    served, first, second = (labels_of(loaded, image, fold) for fold in (-1, 0, 1))
    assert served.any() and np.array_equal(served, second) and not np.array_equal(served, first)


def test_a_few_bytes_cannot_ask_for_a_vast_image(model):
    vast = tf.make_tensor_proto(1.0, shape=[500, 100_000, 100_000])
    with pytest.raises(tf.errors.InvalidArgumentError, match="wrong size"):
        labels_of(tf.saved_model.load(model), vast)


def test_a_stack_gets_one_mask_from_either_end(segmenter):
    phantom = make_phantom(2, Sequence.LGE)
    up, down = (segmenter.segment(phantom.image[::way], phantom.spacing_mm) for way in (1, -1))
    np.testing.assert_equal(up.nested, down.nested[::-1])
