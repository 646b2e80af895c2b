"""Small files and settings that several test modules use."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from lgeseg.schemas.config import Config, overlay

LGESEG = [sys.executable, "-m", "lgeseg"]
REPOSITORY = Path(__file__).parents[1]
ADAPT_ON = ["patient1", "patient2"]


# Learns the phantom in seconds.
TINY = """
dice_floor = 0.5
scar_floor = 0
[recipe]
patch_px = 64
preprocessing.pixel_mm = 2.5
network.widths = [8, 16, 24, 32]
source = { steps = 150, epoch_steps = 25, learning_rate = 0.015 }
adapt = { steps = 250, epoch_steps = 25, learning_rate = 0.015 }
fine_tune = { steps = 60, epoch_steps = 30, learning_rate = 0.002 }
"""

SPACING = (8.0, 1.5, 1.25)
# From a file's (column, row, slice) to the world: oblique, as short-axis stacks are.
AFFINE = nib.affines.from_matvec(
    nib.eulerangles.euler2mat(0.3, 0.2, -0.25) * SPACING[::-1], [10, -20, 30]
)


def real_data(name):
    if "LGESEG_DATA" not in os.environ:
        pytest.skip("LGESEG_DATA does not name a folder of real scans")
    return Path(os.environ["LGESEG_DATA"], name)


def lgeseg(*arguments):
    return subprocess.run([*LGESEG, *map(str, arguments)], capture_output=True, text=True)


def run_first_release(folder, script, *arguments):
    """Runs a script in `folder` on the code of release 0.1.0, from the repository's history."""
    archive = ["git", "-C", REPOSITORY, "archive", "--output", folder / "code.tar", "442c8ef"]
    if not shutil.which("git") or subprocess.run(archive).returncode:
        pytest.skip("This copy has no git history")
    with tarfile.open(folder / "code.tar") as code:
        code.extractall(folder / "lgeseg", filter="data")
    shutil.copytree(folder / "lgeseg/app", folder / "lgeseg", dirs_exist_ok=True)
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def changed(config, **changes):
    return Config(**overlay(config.model_dump(), changes))


def run_again(run, data, config, adapt_on=ADAPT_ON, start=None):
    """Runs the pipeline in this process. Returns the outcome, and the nodes that made something."""
    from lgeseg.pipeline.local import run_locally
    from lgeseg.pipeline.planning import plan_run

    plan, config = plan_run([data], adapt_on, config, start)
    plan.require_trainable()
    before = set(run.artifacts.glob("*/[a-z]*/*"))
    with run.claimed():
        outcome = run_locally(plan, config, run)
    return outcome, {path.parts[-3] for path in set(run.artifacts.glob("*/[a-z]*/*")) - before}


def noise(seed=0):
    """A scan as a file holds it: columns, rows, slices."""
    return np.random.default_rng(seed).integers(0, 100, (14, 12, 9)).astype(np.int16)


def blocks(values=(200, 500, 600)):
    """A mask for `noise`, with Myo, LV and RV. No turn or flip leaves it as it is."""
    mask = np.zeros((14, 12, 9), np.int16)
    mask[2:9, 1:8, 1:5], mask[4:7, 3:6, 1:5], mask[9:12, 2:6, 2:4] = values
    return mask


def save(path, voxels, affine=AFFINE, kind=nib.Nifti1Image, **fields):
    """Header `fields` are set last, so they can contradict the affine."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image = kind(voxels, None, dtype=voxels.dtype)
    if affine is not None:
        image.header.set_qform(affine, code=1)
        image.header.set_sform(affine, code=1)
    for name, value in fields.items():
        image.header[name] = value
    image.to_filename(path)
    return path


def stored_as(path, voxels, order, flips, affine=AFFINE):
    """The same volume in the world, with its axes in another order and direction."""
    turn = np.array([order, flips]).T
    moved = affine @ nib.orientations.inv_ornt_aff(turn, voxels.shape)
    return save(path, nib.orientations.apply_orientation(voxels, turn), moved)
