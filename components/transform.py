"""The tf.Transform graph, and how training and serving read from it."""

import zlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from lgeseg.components.fingerprint import digest
from lgeseg.imaging.folders import natural_order
from lgeseg.models.export import Prepare
from lgeseg.models.preprocessing import prepare_image, prepare_labels
from lgeseg.models.training.patches import Prepared
from lgeseg.schemas import features
from lgeseg.schemas.labels import FINDINGS, Label
from lgeseg.schemas.recipe import Preprocessing
from lgeseg.schemas.sequence import Sequence

_PREPARED_FEATURES = {
    features.PREPARED_IMAGE: tf.io.FixedLenFeature([], tf.string),
    features.PREPARED_SHARES: tf.io.FixedLenFeature([], tf.string),
    features.LABELLED: tf.io.FixedLenFeature([len(Label)], tf.int64),
    features.SPACING: tf.io.FixedLenFeature([3], tf.float32),
    features.PATIENT: tf.io.FixedLenFeature([], tf.string),
    features.SEQUENCE: tf.io.FixedLenFeature([], tf.string),
}


def preprocessing_fn(
    inputs: Mapping[str, tf.Tensor], custom_config: Mapping[str, Any]
) -> dict[str, tf.Tensor]:
    """Volumes differ in size, which Transform's dense tensors may not, so they stay serialised."""
    settings = Preprocessing(**custom_config["preprocessing"])

    def each(name: str, dtype: tf.DType, prepare: Callable[..., tf.Tensor]) -> tf.Tensor:
        def one(item: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            volume = tf.ensure_shape(tf.io.parse_tensor(item[0][0], dtype), [None] * 3)
            return tf.io.serialize_tensor(prepare(volume, item[1], settings))

        items = (inputs[name], inputs[features.SPACING])
        return tf.map_fn(one, items, fn_output_signature=tf.string, parallel_iterations=1)

    return {
        features.PREPARED_IMAGE: each(features.IMAGE, tf.float32, prepare_image),
        features.PREPARED_SHARES: each(features.MASK, tf.uint8, prepare_labels),
        **{name: inputs[name] for name in _PREPARED_FEATURES if name in inputs},
    }


def serving_transform(transform_graph: str) -> tuple[Prepare, object]:
    """The saved graph's path from image to prepared image, and the object that holds it."""
    layer = tft.TFTransformOutput(transform_graph).transform_features_layer()

    def prepare(image: tf.Tensor, spacing_mm: tf.Tensor) -> tf.Tensor:
        serialised = tf.reshape(tf.io.serialize_tensor(image), [1, 1])
        outputs = layer({features.IMAGE: serialised, features.SPACING: spacing_mm[None]})
        return _image(outputs[features.PREPARED_IMAGE][0])

    return prepare, layer


class PreparedSplit:
    """A split's transformed records, in an order that does not depend on how Beam wrote them."""

    def __init__(self, pattern: str) -> None:
        # Compressed, so that hundreds of volumes take little memory until they are read.
        self._records: list[tuple[str, str, bytes]] = []
        self.labels_all, self.labels_scar = True, False
        for record in tf.data.TFRecordDataset(tf.io.gfile.glob(pattern), "GZIP"):
            parsed = tf.io.parse_single_example(record, _PREPARED_FEATURES)
            content = digest(*(tf.io.serialize_tensor(parsed[n]).numpy() for n in sorted(parsed)))
            self.labels_all &= bool(tf.reduce_all(parsed[features.LABELLED] > 0))
            self.labels_scar |= bool(parsed[features.LABELLED][Label.Scar - 1])
            patient = parsed[features.PATIENT].numpy().decode()
            self._records.append((patient, content, zlib.compress(record.numpy(), 1)))
        self._records.sort(key=lambda record: (natural_order(record[0]), record[1]))
        self.patients = list(dict.fromkeys(patient for patient, _, _ in self._records))
        self.digest = digest(*(content for _, content, _ in self._records))

    def volumes(self, patients: Collection[str]) -> tf.data.Dataset:
        """A dataset of `Prepared`."""
        records = [record for patient, _, record in self._records if patient in patients]
        return tf.data.Dataset.from_tensor_slices(records).map(_prepared)


def _prepared(compressed: tf.Tensor) -> Prepared:
    parsed = tf.io.parse_single_example(
        tf.io.decode_compressed(compressed, "ZLIB"), _PREPARED_FEATURES
    )
    shares = tf.io.parse_tensor(parsed[features.PREPARED_SHARES], tf.uint8)
    labelled, sequence = parsed[features.LABELLED] > 0, parsed[features.SEQUENCE]
    # Without contrast, no wall shows scar. So cine teaches what is not scar, and what paint is.
    shows_none = (sequence == Sequence.BSSFP.value) & [label in FINDINGS for label in Label]
    return Prepared(
        image=_image(parsed[features.PREPARED_IMAGE]),
        shares=tf.ensure_shape(shares, [None, None, None, len(Label)]),
        labelled=labelled | shows_none,
        slice_mm=parsed[features.SPACING][0],
        teaches_scar=labelled[Label.Scar - 1] & (sequence == Sequence.LGE.value),
    )


def _image(serialised: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.io.parse_tensor(serialised, tf.float32), [None] * 3)
