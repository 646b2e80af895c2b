"""The client, against a stand-in that refuses and replies as TensorFlow Serving does."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from lgeseg import Segmenter
from lgeseg.schemas.errors import LgesegError
from lgeseg.serving import client

SHED = (StatusCode.RESOURCE_EXHAUSTED, "Server Threadpool Exhausted")
MASK = np.arange(64).reshape(1, 8, 8) % 2


class StandIn(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self):
        self.refusals, self.pauses_s = [], []

    def Predict(self, request, context):
        if self.refusals:
            context.abort(*self.refusals.pop())
        shape = tf.TensorShape(MASK.shape).as_proto()
        # Unless it is told otherwise, TensorFlow Serving replies in lists of numbers.
        mask = {"dtype": "DT_UINT8", "tensor_shape": shape, "int_val": MASK.ravel().tolist()}
        share = {"dtype": "DT_FLOAT", "float_val": [0.5]}
        outputs = dict.fromkeys(("labels", "scar", "mvo"), mask)
        outputs |= dict.fromkeys(("confidence", "scar_confidence"), share)
        outputs["mask_values"] = tf.make_tensor_proto([0, 200, 500, 600], tf.int64)
        return predict_pb2.PredictResponse(outputs=outputs)

    def ask(self):
        return Segmenter(server=self.address).segment(MASK, (8, 1, 1))


@pytest.fixture
def server(monkeypatch):
    """The client's clock moves only as it pauses."""
    stand_in, listener = StandIn(), grpc.server(ThreadPoolExecutor())
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(stand_in, listener)
    stand_in.address = f"127.0.0.1:{listener.add_insecure_port('127.0.0.1:0')}"
    monkeypatch.setattr(client, "sleep", stand_in.pauses_s.append)
    monkeypatch.setattr(client, "monotonic", lambda: sum(stand_in.pauses_s))
    listener.start()
    yield stand_in
    listener.stop(None)


def test_a_shed_request_is_sent_again_after_longer_pauses(server):
    server.refusals = [SHED] * 12
    found = server.ask()
    assert np.array_equal(found.scar, MASK) and found.scar_confidence == 0.5
    assert server.pauses_s[0] < 0.4 and all(2 <= pause <= 6 for pause in server.pauses_s[4:])
    assert len(set(server.pauses_s)) == 12


def test_a_server_that_stays_busy_is_given_up_at_the_deadline(server):
    server.refusals = [SHED] * 100
    with pytest.raises(LgesegError, match="too busy for 120 s: Server Threadpool Exhausted"):
        server.ask()
    assert 110 < sum(server.pauses_s) < 120


@pytest.mark.parametrize(
    ("refusal", "retries"),
    [
        ((StatusCode.UNAVAILABLE, "stopping"), 5),
        ((StatusCode.RESOURCE_EXHAUSTED, "Received message larger than max (9 vs. 8)"), 0),
        ((StatusCode.INTERNAL, "broken"), 0),
    ],
)
def test_other_refusals_end_sooner(refusal, retries, server):
    server.refusals = [refusal] * 100
    with pytest.raises(LgesegError) as refused:
        server.ask()
    assert refusal[1] in str(refused.value) and len(server.pauses_s) == retries
