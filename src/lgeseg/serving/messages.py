"""The fields of TensorFlow Serving's messages that a client needs.

Its own Python classes import all of TensorFlow, which takes seconds. The names and numbers here
are those in its `apis/*.proto`. On the wire, a map is a list of entries, and an enum a number.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from numpy.typing import NDArray

type Tensors = Mapping[str, NDArray[Any]]

# Each field's number and type. A type in brackets is repeated.
_FIELDS = {
    "Version": {"value": (1, "int64")},
    "ModelSpec": {
        "name": (1, "string"),
        "version": (2, "Version"),
        "signature_name": (3, "string"),
    },
    "Dim": {"size": (1, "int64")},
    "Shape": {"dim": (2, "[Dim]")},
    "Tensor": {
        "dtype": (1, "int32"),
        "tensor_shape": (2, "Shape"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, "[float]"),
        "int_val": (7, "[int32]"),
        "string_val": (8, "[bytes]"),
        "int64_val": (10, "[int64]"),
    },
    "TensorEntry": {"key": (1, "string"), "value": (2, "Tensor")},
    "PredictRequest": {"model_spec": (1, "ModelSpec"), "inputs": (2, "[TensorEntry]")},
    "PredictResponse": {"outputs": (1, "[TensorEntry]")},
    "SignatureEntry": {"key": (1, "string")},
    "SignatureDefMap": {"signature_def": (1, "[SignatureEntry]")},
    "Packed": {"value": (2, "SignatureDefMap")},
    "MetadataEntry": {"key": (1, "string"), "value": (2, "Packed")},
    "GetModelMetadataRequest": {"model_spec": (1, "ModelSpec"), "metadata_field": (2, "[string]")},
    "GetModelMetadataResponse": {
        "model_spec": (1, "ModelSpec"),
        "metadata": (2, "[MetadataEntry]"),
    },
}
# By TensorFlow's number for a type: NumPy's type, and the list that holds such values.
_DTYPES: dict[int, tuple[type, str]] = {
    1: (np.float32, "float_val"),
    3: (np.int32, "int_val"),
    4: (np.uint8, "int_val"),
    7: (np.object_, "string_val"),
    9: (np.int64, "int64_val"),
}


def _message_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="lgeseg_client.proto", syntax="proto3")
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for field, (number, written) in fields.items():
            kind = written.strip("[]")
            typed = {"type_name": kind} if kind in _FIELDS else {"type": f"TYPE_{kind.upper()}"}
            label = "LABEL_OPTIONAL" if kind == written else "LABEL_REPEATED"
            message.field.add(name=field, number=number, label=label, **typed)
    return dict(message_factory.GetMessages([file]))


MESSAGES = _message_classes()


def fill(tensor: Any, array: NDArray[Any]) -> None:
    tensor.dtype = next(number for number, (dtype, _) in _DTYPES.items() if array.dtype == dtype)
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    tensor.tensor_content = array.tobytes()


def to_array(tensor: Any) -> NDArray[Any]:
    """`lgeseg serve` replies in bytes, and TensorFlow Serving in lists unless told otherwise."""
    dtype, listed = _DTYPES[tensor.dtype]
    shape = [axis.size for axis in tensor.tensor_shape.dim]
    if content := tensor.tensor_content:
        return np.frombuffer(content, dtype).reshape(shape).copy()
    return np.array(getattr(tensor, listed), dtype).reshape(shape)
