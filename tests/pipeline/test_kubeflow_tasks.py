"""The compiled spec, run task by task; `submit` against a stand-in; and the manifests."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from lgeseg.schemas.model_card import ModelCard, versions

from support import ADAPT_ON, REPOSITORY, TINY

HADOLINT = Path(sys.executable).with_name("hadolint")
JOB_ID = "4b1e0c5e-0000-4000-8000-000000000001"


@pytest.fixture
def compiled(tmp_path, command):
    def compile_(*options):
        out = tmp_path / "pipeline.yaml"
        status, _, errors = command("kubeflow", "compile", "not/here", "--out", out, *options)
        assert status == 0, errors
        return out, *yaml.safe_load_all(out.read_text())

    return compile_


def in_order(spec):
    tasks, done = spec["root"]["dag"]["tasks"], []
    while len(done) < len(tasks):
        [ready] = [
            name
            for name, task in tasks.items()
            if name not in done and set(task.get("dependentTasks", ())) <= set(done)
        ]
        done.append(ready)
        yield tasks[ready]


def container_of(spec, task):
    label = spec["components"][task["componentRef"]["name"]]["executorLabel"]
    return spec["deploymentSpec"]["executors"][label]["container"]


def launch(spec, task, arguments, folder):
    """What KFP's driver and launcher do for a task, from the spec alone."""
    defaults = spec["root"]["inputDefinitions"]["parameters"]
    values = {}
    for name, source in task["inputs"]["parameters"].items():
        if parameter := source.get("componentInputParameter"):
            values[name] = arguments.get(parameter, defaults[parameter]["defaultValue"])
        else:
            constant = source["runtimeValue"]["constant"]
            values[name] = JOB_ID if constant == "{{$.pipeline_job_uuid}}" else constant
    outputs = spec["components"][task["componentRef"]["name"]].get("outputDefinitions", {})
    executor_input = {
        "inputs": {"parameterValues": values},
        "outputs": {
            "outputFile": str(folder / "output.json"),
            "parameters": {
                name: {"outputFile": str(folder / name)} for name in outputs.get("parameters", ())
            },
            "artifacts": {
                name: {"artifacts": [{"uri": str(folder / name), "type": one["artifactType"]}]}
                for name, one in outputs.get("artifacts", {}).items()
            },
        },
    }
    container = container_of(spec, task)
    words = [json.dumps(executor_input) if w == "{{$}}" else w for w in container["args"]]
    folder.mkdir(exist_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.Popen(
        container["command"] + words,
        env=os.environ | {"PATH": path, "TMPDIR": str(folder)},
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_each_task_runs_as_its_own_process(compiled, cohort, trained, tmp_path):
    _, spec, _ = compiled()
    run = tmp_path / "run"
    arguments = {
        "data": [str(cohort)],
        "run_folder": str(run),
        "recipe": "demo",
        "adapt_on": ",".join(ADAPT_ON),
        "config": TINY,
    }
    for task in in_order(spec):
        name = task["taskInfo"]["name"]
        # A retried pod may meet its own earlier try.
        pods = [
            launch(spec, task, arguments, tmp_path / name) for _ in range(1 + (name == "Pusher"))
        ]
        for pod in pods:
            log, _ = pod.communicate()
            assert pod.returncode == 0, log[-3000:]

    [pushed] = versions(run / "serving")
    scores = ModelCard.read(pushed).scores
    assert scores["dice/mean"] == pytest.approx(
        trained[1].evaluation.cohort["dice/mean"], abs=0.005
    )
    shown = json.loads((tmp_path / "Results/output.json").read_text())
    assert shown["artifacts"]["scores"]["artifacts"][0]["metadata"] == scores
    assert shown["parameterValues"]["Output"].startswith("Blessed")
    assert (tmp_path / "Results/report").read_bytes() == (run / "report.html").read_bytes()


def test_trainers_ask_for_a_gpu_and_the_password_comes_from_a_secret(compiled):
    def with_gpus(spec):
        tasks = in_order(spec)
        return [
            t["taskInfo"]["name"]
            for t in tasks
            if "accelerator" in container_of(spec, t)["resources"]
        ]

    _, spec, platform = compiled("--folds", 2, "--mysql", "lgeseg@mysql:3306/metadata")
    assert with_gpus(spec) == ["SourceTrainer", "LgeTrainer1", "LgeTrainer2"]
    assert not any(task["cachingOptions"].get("enableCache") for task in in_order(spec))
    pods = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    assert pods.keys() == spec["deploymentSpec"]["executors"].keys()
    for pod in pods.values():
        assert pod["pvcMount"][0]["mountPath"] == "/mnt/lgeseg"
        assert pod["secretAsEnv"][0]["keyToEnv"][0]["envVar"] == "LGESEG_MYSQL_PASSWORD"
    assert with_gpus(compiled("--gpus", 0)[1]) == []


def test_a_password_on_the_command_line_is_refused(tmp_path, command):
    options = ("--out", tmp_path / "a.yaml", "--mysql", "me:hunter2@mysql/metadata")
    status, _, errors = command("kubeflow", "compile", "data", *options)
    assert status == 2 and "hunter2" not in errors and not (tmp_path / "a.yaml").exists()


@pytest.fixture
def api():
    """Enough of Kubeflow Pipelines' REST API. It answers `states` in turn."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if "/runs/" in self.path:
                self.answer({"run_id": "run-1", "state": server.states.pop(0)})
            else:
                self.answer({"multi_user": False} if "healthz" in self.path else {})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.posted[self.path] = body, self.headers["Authorization"]
            self.answer({"experiment_id": "experiment-1", "run_id": "run-1"})

        def answer(self, body):
            self.send_response(200 if body.get("state", "") is not None else 503)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posted, server.host = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("end", "expected"), [("SUCCEEDED", 0), ("FAILED", 1)])
def test_submit_starts_a_run_and_follows_it(end, expected, api, compiled, command, monkeypatch):
    file, spec, _ = compiled()
    monkeypatch.setattr("lgeseg.kubeflow.submit._POLL_S", 0)
    monkeypatch.setenv("LGESEG_KFP_TOKEN", "token")
    api.states = ["PENDING", "RUNNING", None, "RUNNING", end]
    status, output, _ = command("kubeflow", "submit", file, "--host", api.host, "--adapt-on", "a,b")
    assert status == expected
    assert re.findall("^  (.*)", output, re.MULTILINE) == ["PENDING", "RUNNING", end]
    run, authorisation = api.posted["/apis/v2beta1/runs"]
    assert run["runtime_config"]["parameters"] == {"adapt_on": "a,b"}
    assert run["pipeline_spec"]["pipeline_spec"]["root"] == spec["root"]
    assert authorisation == "Bearer token"


@pytest.mark.parametrize("name", ["serving.yaml", "volume.yaml"])
def test_the_manifests_fit_kubernetes_schema(name):
    resources = list(yaml.safe_load_all((REPOSITORY / "kubeflow" / name).read_text()))
    version = kubernetes_validate.latest_version()
    assert resources and all(
        kubernetes_validate.validate(r, version, strict=True) for r in resources
    )


@pytest.mark.skipif(not HADOLINT.exists(), reason="the dev extra has hadolint only on x86-64 Linux")
def test_the_dockerfile_passes_hadolint():
    done = subprocess.run([HADOLINT, REPOSITORY / "kubeflow/Dockerfile"], capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
