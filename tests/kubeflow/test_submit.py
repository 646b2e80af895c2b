"""`lgeseg kubeflow submit`, against a stand-in for the API."""

import re
import socket
import ssl
import threading

import pytest
import trustme

from kfp_api import kubeflow_api


@pytest.fixture
def api():
    with kubeflow_api() as server:
        yield server


@pytest.fixture
def submit(tmp_path, command, monkeypatch):
    monkeypatch.setattr("lgeseg.kubeflow.submit.sleep", lambda _: None)
    monkeypatch.setenv("LGESEG_KFP_TOKEN", "secret\n")
    spec = tmp_path / "pipeline.yaml"
    spec.write_text("root: {}\n---\nplatforms: {}")
    return lambda host, *options: command("kubeflow", "submit", spec, "--host", host, *options)


@pytest.mark.parametrize(("end", "expected"), [("SUCCEEDED", 0), ("FAILED", 1)])
def test_a_run_is_followed_to_its_end_through_outages(end, expected, api, submit):
    running, dropped = {"state": "RUNNING"}, lambda: None
    api.replies["GET runs/run-1"] = [{}, running, (503, "", {}), dropped, running, {"state": end}]
    status, output, _ = submit(api.host, "--adapt-on", "a,b", "--from", "ready")
    assert status == expected and api.authorisation == "Bearer secret"
    assert re.findall("^  (.*)", output, re.MULTILINE) == ["PENDING", "RUNNING", end]
    parameters = api.asked["POST runs"]["runtime_config"]["parameters"]
    assert parameters == {"adapt_on": "a,b", "start": "ready"}


def test_a_second_run_joins_the_experiment(api, submit):
    api.replies["GET experiments"] = [{"experiments": [{"experiment_id": "earlier"}]}]
    assert submit(f"{api.host}/")[0] == 0 and "POST experiments" not in api.asked
    assert api.asked["POST runs"]["experiment_id"] == "earlier"


@pytest.mark.parametrize(
    ("call", "reply", "words"),
    [
        ("GET experiments", (401, "", {}), "401 Unauthorized.\nThe token in LGESEG_KFP_TOKEN may"),
        ("GET experiments", (403, {"message": "not yours"}, {}), "not yours\nCheck --namespace"),
        ("GET experiments", (404, "<html>", {}), "ends in /pipeline"),
        ("GET experiments", (302, "", {"Location": "/dex/auth?s=secret"}), "to /dex/auth. If"),
        ("GET experiments", (200, "<html>Log in", {}), "a page, not as an API"),
        ("POST runs", (400, {"message": "no such parameter"}, {}), "Request: no such parameter"),
        ("POST runs", (504, "", {}), "The run may have started"),
    ],
)
def test_a_refusal_names_its_cause(call, reply, words, api, submit):
    api.replies[call] = [reply]
    status, output, errors = submit(api.host)
    assert (status, output) == (1, "") and words in errors and "secret" not in errors


@pytest.mark.parametrize(("refusal", "words"), [(401, "expired"), (503, "503")])
def test_a_run_that_can_no_longer_be_watched_is_said_to_go_on(refusal, words, api, submit):
    api.replies["GET runs/run-1"] = [{"state": "RUNNING"}, (refusal, "", {})]
    status, _, errors = submit(api.host)
    assert status == 1 and words in errors and "Run run-1 goes on" in errors


def test_a_failed_run_gives_kubeflows_reason(api, submit):
    api.replies["GET runs/run-1"] = [{"state": "FAILED", "error": {"message": "OOMKilled"}}]
    assert submit(api.host)[2] == "Run run-1 ended as FAILED. OOMKilled\n"


def test_a_closed_port_and_a_silent_server(api, submit, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        status, _, errors = submit(f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert status == 1 and re.fullmatch(r".*cannot be reached: .*refused.*\n", errors)

    monkeypatch.setattr("lgeseg.kubeflow.submit._TIMEOUT_S", 0.1)
    over = threading.Event()
    api.replies["GET experiments"] = [lambda: over.wait(60)]
    status, _, errors = submit(api.host)
    over.set()
    assert status == 1 and "did not answer in 0.1 s" in errors


def test_a_private_authority_is_trusted_once_it_is_named(submit, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with kubeflow_api(context) as api:
        status, _, errors = submit(api.host.removeprefix("https://"))
        assert status == 1 and "CERTIFICATE_VERIFY_FAILED" in errors and not api.asked
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert submit(api.host)[0] == 0


@pytest.mark.parametrize("text", [None, "", "kind: Deployment", "a: [1"])
def test_a_file_that_is_no_spec_starts_nothing(text, api, submit, tmp_path):
    spec = tmp_path / "pipeline.yaml"
    spec.unlink() if text is None else spec.write_text(text)
    status, _, errors = submit(api.host)
    assert status == 2 and str(spec) in errors and not api.asked


def test_a_host_that_is_no_url(submit):
    status, _, errors = submit("")
    assert status == 2 and "--host must be" in errors
