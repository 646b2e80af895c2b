"""Packager: makes an evaluated model ready for TensorFlow Serving, and proves that it runs."""

import shutil
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model, ModelBlessing
from tfx.utils import path_utils

from lgeseg.cohorts.phantom import make_phantom
from lgeseg.components.blessing import read_evaluation
from lgeseg.schemas.errors import LgesegError
from lgeseg.schemas.model_card import MODEL_NAME, SIGNATURE, WARM_UP_PATH, ModelCard
from lgeseg.schemas.sequence import Sequence


@component
def Packager(
    code: Parameter[str],
    model: InputArtifact[Model],
    blessing: InputArtifact[ModelBlessing],
    packaged: OutputArtifact[Model],
) -> None:
    folder = Path(path_utils.serving_model_dir(packaged.uri))
    trained = path_utils.serving_model_dir(model.uri)
    shutil.copytree(trained, folder, dirs_exist_ok=True)
    result = read_evaluation(blessing.uri)
    scores = {} if result.in_sample else result.cohort
    ModelCard.read(folder).model_copy(update={"scores": scores}).write(folder)

    request = _phantom_request()
    log = prediction_log_pb2.PredictionLog(predict_log={"request": request})
    with tf.io.TFRecordWriter(str(folder / WARM_UP_PATH)) as writer:
        writer.write(log.SerializeToString())
    try_in_session(folder, request)


def _phantom_request() -> predict_pb2.PredictRequest:
    phantom = make_phantom(1, Sequence.LGE)
    return predict_pb2.PredictRequest(
        model_spec={"name": MODEL_NAME, "signature_name": SIGNATURE},
        inputs={
            "image": tf.make_tensor_proto(phantom.image),
            "spacing": tf.make_tensor_proto(phantom.spacing_mm, tf.float32),
        },
    )


def try_in_session(folder: Path, request: predict_pb2.PredictRequest) -> None:
    """Loads the model as TensorFlow Serving does, which finds faults that eager loading hides."""
    try:
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], str(folder))
            signature = graph.signature_def[request.model_spec.signature_name]
            feeds = {
                signature.inputs[n].name: tf.make_ndarray(t) for n, t in request.inputs.items()
            }
            session.run(signature.outputs["labels"].name, feeds)
    except (tf.errors.OpError, OSError, RuntimeError, ValueError) as error:
        raise LgesegError(
            f"The model does not run in a session, so it is not pushed: {error}"
        ) from error
