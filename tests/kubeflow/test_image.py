"""The images that `make image` builds, run as their own user."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import PurePosixPath

import pytest
import yaml

from lgeseg.kubeflow.settings import MOUNT
from lgeseg.schemas.model_card import ModelCard, versions

from kfp_launcher import command_of, in_order
from support import ADAPT_ON, TINY

IMAGE = os.environ.get("LGESEG_IMAGE")
pytestmark = pytest.mark.skipif(not IMAGE, reason="`make image` builds the images for these tests")

# The function that TensorFlow calls before it accepts a GPU. It returns an absl::Status, 1 if OK.
LOADS_CUDA = """
import ctypes, sys, tensorflow as tf
library = ctypes.CDLL(tf.sysconfig.get_lib() + "/libtensorflow_framework.so.2")
status = ctypes.c_uint64()
library._ZN3tsl8internal9DsoLoader22TryDlopenCUDALibrariesEv(ctypes.byref(status))
sys.exit(0 if status.value == 1 else 3)
"""


@contextmanager
def container(target, volume):
    shutil.chown(volume, 1000, 1000)
    made = ["buildah", "from", "--pull-never", f"{IMAGE}:{target}"]
    name = subprocess.check_output(made, text=True).strip()

    def run(*command, status=0):
        words = ["buildah", "run", "--volume", f"{volume}:{MOUNT}", name, "--", *command]
        done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == status, done.stdout[-3000:]
        return done.stdout

    try:
        yield run
    finally:
        subprocess.run(["buildah", "rm", name], capture_output=True, check=True)


def compiled(run, volume, *options):
    run("lgeseg", "kubeflow", "compile", "phantom", "--out", f"{MOUNT}/spec.yaml", *options)
    return next(yaml.safe_load_all((volume / "spec.yaml").read_text()))


def test_every_task_runs_in_the_image_and_a_model_is_pushed(cohort, tmp_path):
    shutil.copytree(cohort, tmp_path / "phantom")
    arguments = {"recipe": "demo", "adapt_on": ",".join(ADAPT_ON), "config": TINY}
    with container("cpu", tmp_path) as run:
        spec = compiled(run, tmp_path, "--gpus", "0")
        for task in in_order(spec).values():
            run(*command_of(spec, task, arguments, PurePosixPath(MOUNT)))

    [pushed] = versions(tmp_path / "runs/lgeseg/serving")
    assert ModelCard.read(pushed).scores["dice/mean"] > 0.8 and pushed.stat().st_uid == 1000
    shown = json.loads((tmp_path / "output.json").read_text())
    assert shown["parameterValues"]["Output"].startswith("Blessed")


def test_tensorflow_loads_every_cuda_library_in_the_gpu_image(tmp_path):
    with container("cuda", tmp_path) as run:
        run("python3", "-c", LOADS_CUDA)
        # Once this passes too, the Dockerfile need not name cuSOLVER's folder.
        run("env", "-u", "LD_LIBRARY_PATH", "python3", "-c", LOADS_CUDA, status=3)
