"""The compiled spec, run task by task. `make image` runs all its tasks as processes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import kfp
import pytest
import yaml

from lgeseg.kubeflow import spec as components
from lgeseg.kubeflow import submit, tasks
from lgeseg.schemas.model_card import ModelCard, versions

from kfp_api import kubeflow_api
from kfp_launcher import command_of, container_of, in_order, inputs_of
from support import ADAPT_ON, TINY


@pytest.fixture
def compiled(tmp_path, command, monkeypatch):
    """This is already the pipeline's environment, so the job is spared a process."""
    monkeypatch.setattr(
        "lgeseg.environment.jobs.run_job", lambda _, given, __: components.compile_spec(**given)
    )

    def compile_(*options):
        out = tmp_path / "pipeline.yaml"
        status, _, errors = command("kubeflow", "compile", "not/here", "--out", out, *options)
        assert status == 0, errors
        return out, *yaml.safe_load_all(out.read_text())

    return compile_


@pytest.fixture
def volume(tmp_path, monkeypatch):
    """Where tasks in this process find the volume. What they do to logging is undone."""
    monkeypatch.setattr(tasks, "MOUNT", str(tmp_path))
    monkeypatch.setattr(tasks.LOGGER, "handlers", [])
    monkeypatch.setattr(tasks.LOGGER, "propagate", True)
    return tmp_path


@pytest.fixture
def arguments(cohort, volume):
    return {
        "data": [str(cohort)],
        "run_folder": str(volume / "run"),
        "recipe": "demo",
        "adapt_on": ",".join(ADAPT_ON),
        "config": TINY,
    }


def call(spec, name, arguments, **options):
    """Runs a task in this process. Its whole numbers come from the spec as floats."""
    task = in_order(spec)[name]
    given = inputs_of(spec, task, arguments, **options)
    given = {key: int(v) if isinstance(v, float) else v for key, v in given.items()}
    getattr(components, container_of(spec, task)["args"][-1])(**given)


def launch(spec, name, arguments, folder):
    folder.mkdir(exist_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.Popen(
        command_of(spec, in_order(spec)[name], arguments, folder),
        env=os.environ | {"PATH": path, "TMPDIR": str(folder)},
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_the_tasks_push_the_model_of_a_local_run(compiled, arguments, trained, volume):
    _, spec, _ = compiled("--gpus", 0)
    run = volume / "run"
    shutil.copytree(trained[0].checkpoints, run / "checkpoints")
    # One task of each kind gets a process. A retried pod may meet its own earlier try.
    processes = {"CheckData": 1, "Pusher": 2, "Results": 1}
    for name in in_order(spec):
        pods = [launch(spec, name, arguments, volume / name) for _ in range(processes.get(name, 0))]
        for pod in pods:
            log, _ = pod.communicate()
            assert pod.returncode == 0, log[-3000:]
        if not pods:
            call(spec, name, arguments)

    [pushed] = versions(run / "serving")
    scores = ModelCard.read(pushed).scores
    assert scores == pytest.approx(trained[1].evaluation.cohort, rel=1e-6)
    shown = json.loads((volume / "Results/output.json").read_text())
    assert shown["artifacts"]["scores"]["artifacts"][0]["metadata"] == scores
    assert shown["parameterValues"]["Output"].startswith("Blessed")
    assert (volume / "Results/report").read_bytes() == (run / "report.html").read_bytes()


def test_a_run_adapts_a_model_on_the_volume(compiled, arguments, trained, volume, capfd):
    shutil.copytree(trained[0].serving, volume / "runs/first/serving")
    _, spec, _ = compiled("--gpus", 0, "--from", "runs/first")
    for name in list(in_order(spec))[:-1]:
        call(spec, name, arguments)
    [pushed] = versions(volume / "run/serving")
    assert ModelCard.read(pushed).lineage == (ModelCard.read(trained[1].pushed).fingerprint,)
    assert "This run needs no SourceTrainer." in capfd.readouterr().out


def test_from_ready_is_no_folder_on_the_volume(compiled, arguments, trained, volume, monkeypatch):
    monkeypatch.setattr("lgeseg.models.store.READY_FOLDER", trained[1].pushed)
    call(compiled("--from", "ready")[1], "CheckData", arguments)
    [planned] = volume.glob("run/plans/*")
    assert json.loads(planned.read_text())["plan"]["start"]["folder"] == str(trained[1].pushed)


def test_a_trainer_that_finds_no_gpu_fails_at_once(compiled, arguments, monkeypatch, capfd):
    _, spec, _ = compiled()
    monkeypatch.setattr(tasks.hardware, "has_gpu", lambda: False)
    with pytest.raises(SystemExit, match="1"):
        call(spec, "LgeTrainer", arguments)
    assert "was given a GPU, but TensorFlow finds none. The " in capfd.readouterr().err


def test_a_kubeflow_that_gives_no_run_id_is_refused(compiled, arguments, volume, capfd):
    _, spec, _ = compiled()
    with pytest.raises(SystemExit, match="1"):
        call(spec, "CheckData", arguments, job_id="{{$.pipeline_job_uuid}}")
    assert "2.5 or newer" in capfd.readouterr().err and not (volume / "run/plans").exists()


def test_trainers_ask_for_a_gpu_and_the_cores_to_feed_it(compiled):
    def asked(*options):
        spec = compiled(*options)[1]
        pods = {name: container_of(spec, t)["resources"] for name, t in in_order(spec).items()}
        return {
            name: (pod["resourceCpuRequest"], pod.get("accelerator", {}).get("resourceCount"))
            for name, pod in pods.items()
            if pod != pods["CheckData"]
        }

    trainers = ["SourceTrainer", "LgeTrainer1", "LgeTrainer2"]
    assert asked("--folds", 2) == dict.fromkeys(trainers, ("6", "1"))
    assert asked("--gpus", 2, "--cpus", 12)["LgeTrainer"] == ("12", "2")
    assert asked("--gpus", 0) == {}


@pytest.mark.parametrize(("version", "policy"), [("2.18", "POLICY_ALWAYS"), ("2.5.0", None)])
def test_every_task_is_retried_for_longer_than_any_training(version, policy, compiled):
    for task in in_order(compiled("--kfp-version", version)[1]).values():
        retry = task["retryPolicy"]
        assert (retry["maxRetryCount"], retry.get("policy")) == (3, policy)
        assert retry["backoffMaxDuration"] == f"{30 * 24 * 3600}s"


def test_every_pod_has_the_volume_and_the_password_from_a_secret(compiled):
    _, spec, platform = compiled("--mysql", "lgeseg@mysql:3306/metadata")
    assert not any(task["cachingOptions"].get("enableCache") for task in in_order(spec).values())
    pods = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    assert pods.keys() == spec["deploymentSpec"]["executors"].keys()
    for pod in pods.values():
        assert pod["pvcMount"][0]["mountPath"] == "/mnt/lgeseg"
        assert pod["secretAsEnv"][0]["keyToEnv"][0]["envVar"] == "LGESEG_MYSQL_PASSWORD"


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--mysql", "me:hunter2@mysql/metadata", "--mysql-secret"),
        ("--kfp-version", "2.4.1", "2.5 or newer"),
        ("--kfp-version", "latest", "such as 2.18"),
    ],
)
def test_a_bad_option_writes_no_spec(option, value, words, compiled, tmp_path, command):
    out = tmp_path / "a.yaml"
    status, _, errors = command("kubeflow", "compile", "data", "--out", out, option, value)
    assert status == 2 and words in errors and "hunter2" not in errors and not out.exists()


def test_compile_runs_as_a_job(tmp_path, command):
    out = tmp_path / "my spec.yaml"
    assert command("kubeflow", "compile", "data", "--out", out)[:2] == (0, f"Wrote {out}\n")
    assert "LgeTrainer" in in_order(next(yaml.safe_load_all(out.read_text())))


def test_submit_sends_what_the_sdk_sends(compiled, tmp_path, monkeypatch):
    file, given = compiled()[0], {"data": ["a", "b"], "recipe": "paper"}
    monkeypatch.setattr(kfp.Client, "_LOCAL_KFP_CONTEXT", str(tmp_path / "none"))
    with kubeflow_api() as ours, kubeflow_api() as theirs:
        submit.submit(file, ours.host, "team", given, print)
        kfp.Client(theirs.host, existing_token="token").create_run_from_pipeline_package(
            str(file), given, ours.asked["POST runs"]["display_name"], "lgeseg", "team"
        )
    del ours.asked["GET runs/run-1"], theirs.asked["GET healthz"]
    assert ours.asked == theirs.asked and len(ours.asked) == 3
