"""TensorFlow Serving's Predict, GetModelMetadata and GetModelStatus, with its status codes."""

import math
import threading
from typing import Any

import grpc
import tensorflow as tf
from grpc import ServicerContext, StatusCode
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from lgeseg.schemas.limits import MAX_VOXELS, SIZE_RULE
from lgeseg.schemas.model_card import MODEL_NAME, SIGNATURE
from lgeseg.serving.messages import Tensors
from lgeseg.serving.versions import Served, Versions

_SIGNATURES_FIELD = "signature_def"


class PredictionService(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, versions: Versions, workers: int, queue: int) -> None:
        self._versions = versions
        self._admitted = threading.Semaphore(workers + queue)
        self._working = threading.Semaphore(workers)

    def Predict(
        self, request: predict_pb2.PredictRequest, context: ServicerContext
    ) -> predict_pb2.PredictResponse:
        served = _requested(self._versions, request.model_spec, context)
        name = request.model_spec.signature_name or SIGNATURE
        if name not in served.model.signatures:
            context.abort(StatusCode.FAILED_PRECONDITION, f"There is no signature {name!r}.")
        if not self._admitted.acquire(blocking=False):
            context.abort(StatusCode.UNAVAILABLE, "The server's queue is full.")
        try:
            with self._working:
                if not context.is_active():
                    context.abort(StatusCode.CANCELLED, "The client stopped waiting.")
                inputs = _inputs(request, served.model.signatures[name])
                outputs = served.model.run(inputs, name, request.output_filter)
        except (ValueError, TypeError) as error:
            context.abort(StatusCode.INVALID_ARGUMENT, str(error)[:300])
        except tf.errors.InvalidArgumentError as error:
            context.abort(StatusCode.INVALID_ARGUMENT, _without_trace(error.message))
        finally:
            self._admitted.release()
        response = predict_pb2.PredictResponse(model_spec=_spec(served) | {"signature_name": name})
        for output, value in outputs.items():
            response.outputs[output].CopyFrom(tf.make_tensor_proto(value))
        return response

    def GetModelMetadata(
        self, request: get_model_metadata_pb2.GetModelMetadataRequest, context: ServicerContext
    ) -> get_model_metadata_pb2.GetModelMetadataResponse:
        if set(request.metadata_field) != {_SIGNATURES_FIELD}:
            context.abort(StatusCode.INVALID_ARGUMENT, f"Ask for the field {_SIGNATURES_FIELD}.")
        served = _requested(self._versions, request.model_spec, context)
        response = get_model_metadata_pb2.GetModelMetadataResponse(model_spec=_spec(served))
        signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=served.model.signatures)
        response.metadata[_SIGNATURES_FIELD].Pack(signatures)
        return response


class ModelService(model_service_pb2_grpc.ModelServiceServicer):
    def __init__(self, versions: Versions) -> None:
        self._versions = versions

    def GetModelStatus(
        self, request: get_model_status_pb2.GetModelStatusRequest, context: ServicerContext
    ) -> get_model_status_pb2.GetModelStatusResponse:
        spec = request.model_spec
        served = _requested(self._versions, model_pb2.ModelSpec(name=spec.name), context)
        statuses: list[dict[str, Any]] = [{"version": served.version, "state": "AVAILABLE"}]
        for version, failure in self._versions.failed.items():
            status = {"error_code": "UNKNOWN", "error_message": failure.reason}
            statuses.append({"version": version, "state": "END", "status": status})
        if spec.HasField("version"):
            statuses = [status for status in statuses if status["version"] == spec.version.value]
        if not statuses:
            context.abort(StatusCode.NOT_FOUND, f"There is no version {spec.version.value}.")
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=statuses)


def _requested(
    versions: Versions, spec: model_pb2.ModelSpec, context: grpc.ServicerContext
) -> Served:
    served = versions.current
    assert served
    if not spec.name or spec.version_label:
        context.abort(StatusCode.INVALID_ARGUMENT, "Give the model's name, and no version label.")
    if spec.name != MODEL_NAME:
        context.abort(StatusCode.NOT_FOUND, f"The only model here is named {MODEL_NAME}.")
    if spec.HasField("version") and spec.version.value != served.version:
        context.abort(StatusCode.NOT_FOUND, f"The only version loaded is {served.version}.")
    return served


def _spec(served: Served) -> dict[str, Any]:
    return {"name": MODEL_NAME, "version": {"value": served.version}}


def _inputs(request: predict_pb2.PredictRequest, signature: Any) -> Tensors:
    if set(request.inputs) != set(signature.inputs):
        raise ValueError(f"The inputs must be {' and '.join(sorted(signature.inputs))}.")
    wanted = list(request.output_filter)
    if len(set(wanted) & set(signature.outputs)) != len(wanted):
        raise ValueError(f"output_filter may name, once each: {', '.join(signature.outputs)}.")
    for name, tensor in request.inputs.items():
        if tensor.dtype != signature.inputs[name].dtype:
            raise ValueError(f"{name} must be {tf.as_dtype(signature.inputs[name].dtype).name}.")
        # A tensor of one value and a vast shape would be filled out in memory.
        if math.prod(axis.size for axis in tensor.tensor_shape.dim) > MAX_VOXELS:
            raise ValueError(f"{name} has the wrong size: {SIZE_RULE}")
    return {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}


def _without_trace(message: str) -> str:
    """Python's session puts the graph's stack trace around TensorFlow's own message."""
    reasons = [line.strip() for line in message.splitlines() if "assertion failed" in line]
    return (reasons or [message.strip()])[0][:500]
