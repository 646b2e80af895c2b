"""What release 0.1.0 stored, written by that release's own code from the repository's history."""

import nibabel as nib
import numpy as np
import pytest

import lgeseg
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.config import load_config
from lgeseg.schemas.labels import FINDINGS
from lgeseg.schemas.model_card import ModelCard, versions

from support import run_again, run_first_release

CONFIGURATION = """
dice_floor = 0.3
[data.phantom]
mask_values = { myo = [200], lv = [500], rv = [600] }
[recipe]
patch_px = 64
preprocessing.pixel_mm = 2.5
network.widths = [8, 16, 24, 32]
source = { steps = 100, learning_rate = 0.015 }
adapt = { steps = 200, learning_rate = 0.015 }
"""
USE_IT = """
from pathlib import Path
from lgeseg import installer
installer.require_pipeline = lambda: None
from lgeseg.cli import app
from lgeseg.imaging.phantom import write_cohort
write_cohort(Path("phantom"), source_patients=2, lge_patients=4)
for command in (
    "train phantom --out run --adapt-on patient1,patient2 --config run.toml",
    "predict phantom/c0t2lge/patient4_LGE.nii.gz --model run --out results",
):
    assert not app(command.split(), standalone_mode=False)
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A folder with that release's `run`, `run.toml` and `results`."""
    folder = tmp_path_factory.mktemp("release")
    (folder / "run.toml").write_text(CONFIGURATION)
    run_first_release(folder, USE_IT)
    return folder


def test_its_model_gives_the_same_mask_and_its_scar_by_the_rule(stored, tmp_path):
    assert ModelCard.read(versions(stored / "run/serving")[0]).format_version == 1
    lgeseg.predict(stored / "phantom/c0t2lge/patient4_LGE.nii.gz", tmp_path, model=stored / "run")
    then, now = (
        nib.load(folder / "patient4_LGE_seg.nii.gz").get_fdata()
        for folder in (stored / "results", tmp_path)
    )
    assert then.any() and np.array_equal(then, now)
    assert nib.load(tmp_path / "patient4_LGE_scar.nii.gz").get_fdata().any()


def test_its_run_folder_and_configuration_train_on_from_its_model(stored):
    run = RunFolder(stored / "run")
    [first] = versions(run.serving)
    with (stored / "run.toml").open("a") as file:
        file.write("fine_tune = { steps = 30, learning_rate = 0.0005 }")
    config = load_config(file=stored / "run.toml")
    outcome, _ = run_again(run, stored / "phantom", config, start=run.root)
    result = outcome.evaluation
    assert result.baseline["dice/mean"] == pytest.approx(result.start["dice/mean"])
    assert min(result.cohort["dice/mean"], result.start["dice/mean"]) > 0.8
    assert versions(run.serving) == [first, *[outcome.pushed] * result.blessed]
    adapted = max(run.artifacts.glob("Packager/packaged/*"), key=lambda path: int(path.name))
    card = ModelCard.read(adapted / "Format-Serving")
    assert card.lineage == (ModelCard.read(first).fingerprint,) and card.findings == FINDINGS
