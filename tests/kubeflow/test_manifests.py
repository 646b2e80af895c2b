"""The files that are handed to Kubernetes and Docker."""

import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from support import REPOSITORY

HADOLINT = Path(sys.executable).with_name("hadolint")


def resources(name):
    text = (REPOSITORY / "kubeflow" / name).read_text()
    return {one["kind"]: one for one in yaml.safe_load_all(text)}


@pytest.fixture
def pod():
    return resources("serving.yaml")["Deployment"]["spec"]["template"]["spec"]


@pytest.fixture
def flags(pod):
    return dict(word.removeprefix("--").split("=") for word in pod["containers"][0]["args"])


@pytest.mark.parametrize("name", ["serving.yaml", "volume.yaml"])
def test_the_manifests_fit_kubernetes_schema(name):
    version = kubernetes_validate.latest_version()
    checked = [kubernetes_validate.validate(r, version, True) for r in resources(name).values()]
    assert checked and all(checked)


def test_the_server_replies_in_bytes_and_is_sized_to_its_pod(pod, flags):
    assert flags["enable_serialization_as_tensor_content"] == "true"
    cpus = int(pod["containers"][0]["resources"]["limits"]["cpu"])
    assert int(flags["tensorflow_intra_op_parallelism"]) == cpus
    assert cpus < int(flags["grpc_max_threads"]) <= 4 * cpus


def test_a_stopping_server_is_given_time_to_answer(pod):
    program, seconds = pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    assert program == "sleep" and 30 <= int(seconds) < pod["terminationGracePeriodSeconds"]


def test_the_server_has_a_version_to_fall_back_on(pod, flags):
    from google.protobuf import text_format
    from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

    mounts = {one["name"]: Path(one["mountPath"]) for one in pod["containers"][0]["volumeMounts"]}
    name = Path(flags["model_config_file"]).relative_to(mounts["config"]).as_posix()
    text = resources("serving.yaml")["ConfigMap"]["data"][name]
    [model] = text_format.Parse(text, ModelServerConfig()).model_config_list.config
    assert (model.name, Path(model.base_path)) == ("lgeseg", mounts["lgeseg"])
    assert model.model_version_policy.latest.num_versions == 2


@pytest.mark.skipif(not HADOLINT.exists(), reason="hadolint is installed only on x86-64 Linux")
def test_the_dockerfile_passes_hadolint():
    done = subprocess.run([HADOLINT, REPOSITORY / "kubeflow/Dockerfile"], capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
