"""An exported model behind TensorFlow Serving's gRPC API."""

import random
from itertools import chain, repeat
from pathlib import Path
from time import monotonic, sleep
from typing import Any

import grpc
import numpy as np

from lgeseg.schemas.errors import InputError, LgesegError
from lgeseg.schemas.labels import MSCMRSEG
from lgeseg.schemas.limits import MAX_MESSAGE_BYTES
from lgeseg.schemas.model_card import CARD_SIGNATURE, MODEL_NAME, SIGNATURE, ModelCard
from lgeseg.serving.messages import MESSAGES, Tensors, fill, to_array

_PAUSES_S = (0.25, 0.5, 1, 2, 4)
# A try with less time than this would only hide the last refusal behind a timeout.
_LEAST_TRY_S = 1


class RemoteModel:
    def __init__(
        self, address: str, version: int | None, tls: bool | Path, timeout_s: float
    ) -> None:
        """`tls` is True to trust the usual authorities, or the PEM file of one's own."""
        if not address.rpartition(":")[2].isdecimal() or "/" in address:
            raise InputError(
                f"Give the server as HOST:PORT, such as localhost:8500, not {address}."
            )
        options = [
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            ("grpc.max_reconnect_backoff_ms", 1000),
        ]
        if tls:
            authority = tls.read_bytes() if isinstance(tls, Path) else None
            channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(authority), options)
        else:
            channel = grpc.insecure_channel(address, options)
        self._channel = channel
        self._address, self._version, self._timeout_s = address, version, timeout_s

    @property
    def card(self) -> ModelCard:
        """Of the version that answers now."""
        asking = MESSAGES["GetModelMetadataRequest"](
            model_spec=self._spec(), metadata_field=["signature_def"]
        )
        metadata = self._call("GetModelMetadata", asking)
        signatures = (one for field in metadata.metadata for one in field.value.value.signature_def)
        if any(signature.key == CARD_SIGNATURE for signature in signatures):
            reply = self.run({"unused": np.zeros(1, np.int32)}, CARD_SIGNATURE)
            return ModelCard.parse(reply["card"].item(), f"The server at {self._address}")
        # A model of format 1 does not serve its card.
        name = f"{self._address}/{metadata.model_spec.version.value}"
        return ModelCard(format_version=1, fingerprint=name, recipe={}, mask_values=MSCMRSEG)

    def _spec(self) -> dict[str, Any]:
        chosen = {} if self._version is None else {"version": {"value": self._version}}
        return {"name": MODEL_NAME} | chosen

    def run(self, inputs: Tensors, signature: str = SIGNATURE) -> Tensors:
        request = MESSAGES["PredictRequest"](
            model_spec=self._spec() | {"signature_name": signature}
        )
        for name, value in inputs.items():
            fill(request.inputs.add(key=name).value, value)
        return {one.key: to_array(one.value) for one in self._call("Predict", request).outputs}

    def _call(self, name: str, request: Any) -> Any:
        method = self._channel.unary_unary(
            f"/tensorflow.serving.PredictionService/{name}",
            type(request).SerializeToString,
            MESSAGES[f"{name}Response"].FromString,
        )
        # gRPC's own retries give up on messages as large as a scan. One deadline covers all tries.
        deadline = monotonic() + self._timeout_s
        pauses_s = chain(_PAUSES_S, repeat(_PAUSES_S[-1]))
        outages = 0
        while True:
            try:
                return method(request, timeout=deadline - monotonic())
            except grpc.RpcError as error:
                # A busy server is asked until the deadline, and an absent one only a few times.
                is_absent = error.code() == grpc.StatusCode.UNAVAILABLE
                outages += is_absent
                may_pass = _was_shed(error) or (is_absent and outages <= len(_PAUSES_S))
                # Clients that were shed together must not come back together.
                pause_s = next(pauses_s) * random.uniform(0.5, 1.5)
                if not may_pass or monotonic() + pause_s + _LEAST_TRY_S >= deadline:
                    raise self._explain(error) from None
            sleep(pause_s)

    def _explain(self, error: grpc.RpcError) -> LgesegError:
        details = " ".join(error.details().split())
        match error.code():
            case _ if _was_shed(error):
                return LgesegError(
                    f"The server at {self._address} stayed too busy for {self._timeout_s:g} s: "
                    f"{details}"
                )
            case grpc.StatusCode.UNAVAILABLE:
                return LgesegError(f"The server at {self._address} is not available: {details}")
            case grpc.StatusCode.DEADLINE_EXCEEDED:
                return LgesegError(
                    f"The server at {self._address} did not answer in {self._timeout_s:g} s."
                )
            case grpc.StatusCode.INVALID_ARGUMENT:
                return InputError(f"The server at {self._address} refused the scan: {details}")
        return LgesegError(f"The server at {self._address} answered {error.code().name}: {details}")


def _was_shed(error: grpc.RpcError) -> bool:
    """TensorFlow Serving has no queue. A message that is too large has the same status."""
    exhausted = error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    return bool(exhausted and "larger than max" not in error.details())
