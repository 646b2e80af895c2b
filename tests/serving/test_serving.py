"""`lgeseg serve` and the client, on loopback. Some also run against TensorFlow Serving itself."""

import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
import tensorflow as tf
import trustme
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from lgeseg import Segmenter
from lgeseg.cohorts.phantom import make_phantom
from lgeseg.schemas.errors import LgesegError
from lgeseg.schemas.sequence import Sequence
from lgeseg.serving import client
from lgeseg.serving.local_model import LocalModel
from lgeseg.serving.server import Server
from lgeseg.serving.services import PredictionService
from lgeseg.serving.versions import Versions

from support import LGESEG

PHANTOM = make_phantom(1, Sequence.LGE, pixel_mm=2.0)
SCAN = (PHANTOM.image, PHANTOM.spacing_mm)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def serving(folder, **options):
    server, stop = Server(folder, port=0, **options), threading.Event()
    thread = threading.Thread(target=server.run_until, args=[stop])
    thread.start()
    try:
        yield server.address
    finally:
        stop.set()
        thread.join()


@pytest.fixture(scope="module", params=["lgeseg serve", "tensorflow_model_server"])
def address(request, model):
    if request.param == "lgeseg serve":
        with serving(model.parent) as address:
            yield address
        return
    if not shutil.which(request.param):
        pytest.skip("tensorflow_model_server is not on the PATH")
    port = free_port()
    options = [f"--port={port}", "--model_name=lgeseg", f"--model_base_path={model.parent}"]
    with subprocess.Popen([request.param, *options]) as process:
        try:
            grpc.channel_ready_future(channel(f"127.0.0.1:{port}")).result(120)
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()


def channel(address):
    return grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])


def predict(address, image=PHANTOM.image, spacing=PHANTOM.spacing_mm, **spec):
    """A client that uses nothing of lgeseg."""
    inputs = {"image": image, "spacing": np.float32(spacing)}
    request = predict_pb2.PredictRequest(
        model_spec={"name": "lgeseg"} | spec,
        inputs={name: tf.make_tensor_proto(value) for name, value in inputs.items()},
    )
    stub = prediction_service_pb2_grpc.PredictionServiceStub(channel(address))
    reply = stub.Predict(request, timeout=120)
    return reply.model_spec.version.value, tf.make_ndarray(reply.outputs["labels"])


def states(address):
    request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "lgeseg"})
    reply = model_service_pb2_grpc.ModelServiceStub(channel(address)).GetModelStatus(request)
    names = get_model_status_pb2.ModelVersionStatus.State
    return {one.version: names.Name(one.state) for one in reply.model_version_status}


def test_forty_large_slices_come_back_as_they_do_locally(address, segmenter):
    phantom = make_phantom(2, Sequence.LGE, pixel_mm=240 / 512)
    image, spacing = phantom.image[np.arange(40) * 12 // 40], (2.0, *phantom.spacing_mm[1:])
    local = segmenter.segment(image, spacing)
    assert local.labels.nbytes > 4 * 2**20 and local.scar.any() and local.mvo is not None
    np.testing.assert_array_equal(predict(address, image, spacing)[1], local.labels)
    np.testing.assert_equal(vars(Segmenter(server=address).segment(image, spacing)), vars(local))


def test_a_client_imports_no_tensorflow(address, cohort, tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('imported')")
    scan = next(cohort.rglob("*_LGE.nii.gz"))
    predict = ["-m", "lgeseg", "predict", scan, "--server", address, "--out", "results"]
    subprocess.run([sys.executable, *predict], cwd=tmp_path, check=True)
    assert list(tmp_path.glob("results/*_seg.nii.gz"))


def test_a_server_gives_its_models_card(address, segmenter):
    assert Segmenter(server=address).card == segmenter.card


def test_a_model_of_format_1_is_served_without_scar(model, segmenter, tmp_path):
    old = shutil.copytree(model, tmp_path / "7")
    saved = SavedModel.FromString((old / "saved_model.pb").read_bytes())
    signatures = saved.meta_graphs[0].signature_def
    del signatures["model_card"]
    for name in ("scar", "mvo", "scar_confidence"):
        del signatures["serving_default"].outputs[name]
    (old / "saved_model.pb").write_bytes(saved.SerializeToString())
    segmenter.card.model_copy(update={"format_version": 1, "findings": ()}).write(old)
    with serving(tmp_path) as address:
        remote = Segmenter(server=address)
        assert (remote.card.format_version, remote.card.fingerprint) == (1, f"{address}/7")
        found = remote.segment(*SCAN)
    assert (found.scar, found.mvo, found.scar_confidence) == (None, None, None)
    np.testing.assert_array_equal(found.labels, segmenter.segment(*SCAN).labels)


def test_with_no_folder_the_ready_model_is_served(model, tmp_path, monkeypatch):
    ready = shutil.copytree(model, tmp_path / "ready")
    monkeypatch.setattr("lgeseg.models.store.READY_FOLDER", ready)
    with serving(None) as address:
        version, labels = predict(address)
    assert version == 1 and labels.any()


def test_predict_writes_the_same_files_through_a_server(address, model, cohort, tmp_path, command):
    written = []
    for name, source in (("model", model), ("server", address)):
        scan = cohort / "c0t2lge/patient2_LGE.nii.gz"
        assert command("predict", scan, f"--{name}", source, "--out", tmp_path / name)[0] == 0
        files = [*(tmp_path / name).glob("*.nii.gz"), tmp_path / name / "measurements.csv"]
        written.append({path.name: path.read_bytes() for path in files})
    assert "patient2_LGE_mvo.nii.gz" in written[0] and written[0] == written[1]


@pytest.mark.parametrize(
    ("wrong", "status", "cause"),
    [
        ({"name": "other"}, StatusCode.NOT_FOUND, ""),
        ({"version": {"value": 7}}, StatusCode.NOT_FOUND, ""),
        ({"signature_name": "other"}, StatusCode.FAILED_PRECONDITION, ""),
        ({"image": PHANTOM.image.astype(np.int32)}, StatusCode.INVALID_ARGUMENT, ""),
        ({"image": PHANTOM.image[0]}, StatusCode.INVALID_ARGUMENT, "hape"),
        ({"spacing": (1, 1)}, StatusCode.INVALID_ARGUMENT, "hape"),
        ({"spacing": (6, 0, 1)}, StatusCode.INVALID_ARGUMENT, "spacing is impossible"),
        ({"spacing": (6, np.nan, 1)}, StatusCode.INVALID_ARGUMENT, "spacing is impossible"),
        ({"image": PHANTOM.image * np.nan}, StatusCode.INVALID_ARGUMENT, "NaN or infinite"),
        ({"image": PHANTOM.image * 0}, StatusCode.INVALID_ARGUMENT, "blank"),
        ({"image": PHANTOM.image[:0]}, StatusCode.INVALID_ARGUMENT, "wrong size"),
        ({"image": np.ones((513, 8, 8), "f")}, StatusCode.INVALID_ARGUMENT, "wrong size"),
    ],
)
def test_status_codes(wrong, status, cause, address):
    with pytest.raises(grpc.RpcError) as refused:
        predict(address, **wrong)
    assert refused.value.code() == status and cause in refused.value.details()


def test_metadata_and_status(address):
    request = get_model_metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": "lgeseg"}, metadata_field=["signature_def"]
    )
    stub = prediction_service_pb2_grpc.PredictionServiceStub(channel(address))
    signatures = get_model_metadata_pb2.SignatureDefMap()
    stub.GetModelMetadata(request).metadata["signature_def"].Unpack(signatures)
    assert set(signatures.signature_def["serving_default"].inputs) == {"image", "spacing"}
    assert states(address) == {1: "AVAILABLE"}


def test_a_version_can_be_chosen(address):
    assert Segmenter(server=address, version=1).segment(*SCAN).labels.any()
    with pytest.raises(LgesegError, match="NOT_FOUND"):
        Segmenter(server=address, version=2).segment(*SCAN)


def test_versions_come_and_break_without_a_dropped_request(model, segmenter, tmp_path):
    expected, seen, done = segmenter.segment(*SCAN).labels, [], threading.Event()

    def keep_asking(address):
        while not done.is_set():
            version, labels = predict(address)
            np.testing.assert_array_equal(labels, expected)
            seen.append(version)

    shutil.copytree(model, tmp_path / "1")
    with serving(tmp_path) as address, ThreadPoolExecutor() as pool:
        clients = [pool.submit(keep_asking, address) for _ in range(3)]
        try:
            wait_until(lambda: seen)
            shutil.copytree(model, tmp_path / "staged").rename(tmp_path / "2")
            wait_until(lambda: seen[-1] == 2)
            (shutil.copytree(model, tmp_path / "staged") / "saved_model.pb").write_bytes(b"broken")
            (tmp_path / "staged").rename(tmp_path / "3")
            wait_until(lambda: states(address) == {2: "AVAILABLE", 3: "END"})
        finally:
            done.set()
        assert [one.result() for one in clients] == [None] * 3
    assert set(seen) == {1, 2}


def test_a_full_queue_refuses_work_and_the_client_tries_again(model, monkeypatch):
    working, go, run = [], threading.Event(), LocalModel.run

    def held(*arguments):
        working.append(True)
        go.wait(120)
        return run(*arguments)

    with serving(model.parent, queue=0) as address, ThreadPoolExecutor() as pool:
        monkeypatch.setattr(LocalModel, "run", held)
        admitted = [pool.submit(predict, address) for _ in range(2)]
        wait_until(lambda: len(working) == 2)
        with pytest.raises(grpc.RpcError, match="queue is full") as refused:
            predict(address)
        assert refused.value.code() == StatusCode.UNAVAILABLE
        health = health_pb2_grpc.HealthStub(channel(address)).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING

        def let_them_finish(_):
            go.set()
            assert all(one.result()[1].any() for one in admitted)

        monkeypatch.setattr(client, "sleep", let_them_finish)
        assert Segmenter(server=address).segment(*SCAN).labels.any() and go.is_set()


def test_a_slow_server_meets_the_deadline(model, monkeypatch):
    go = threading.Event()
    with serving(model.parent) as address:
        monkeypatch.setattr(LocalModel, "run", lambda *_: go.wait(120) and {})
        with pytest.raises(LgesegError, match=r"did not answer in 0\.5 s"):
            Segmenter(server=address, timeout_s=0.5).segment(*SCAN)
        go.set()


def test_an_unreachable_server_gives_one_line(cohort, tmp_path, command, monkeypatch):
    monkeypatch.setattr(client, "sleep", lambda _: None)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        status, _, errors = command("predict", cohort, "--server", address, "--out", tmp_path)
    assert status == 1 and errors.count("\n") == 1 and f"{address} is not available" in errors


def test_tls(model, tmp_path, monkeypatch):
    authority, versions = trustme.CA(), Versions(model.parent)
    versions.refresh()
    own = authority.issue_cert("127.0.0.1")
    keys = [(own.private_key_pem.bytes(), own.cert_chain_pems[0].bytes())]
    server = grpc.server(ThreadPoolExecutor())
    service = PredictionService(versions, workers=1, queue=1)
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(service, server)
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials(keys))
    server.start()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setattr(client, "sleep", lambda _: None)
    try:
        address = f"127.0.0.1:{port}"
        assert Segmenter(server=address, tls=tmp_path / "ca.pem").segment(*SCAN).labels.any()
        with pytest.raises(LgesegError, match="not available"):
            Segmenter(server=address, tls=True).segment(*SCAN)
    finally:
        server.stop(None)


def test_serve_listens_on_loopback_and_drains_on_sigterm(model):
    arguments = [*LGESEG, "serve", model.parent, "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stdout if "Listening" in line).split()[-1]
            assert address.startswith("127.0.0.1:")
            with ThreadPoolExecutor(12) as pool:
                image = np.tile(PHANTOM.image, (6, 1, 1))
                replies = [pool.submit(predict, address, image) for _ in range(12)]
                wait_until(lambda: sum(reply.done() for reply in replies) >= 3)
                process.send_signal(signal.SIGTERM)
            assert all(reply.result()[1].any() for reply in replies)
            assert process.wait(120) == 0
        finally:
            process.kill()
