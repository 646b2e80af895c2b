"""Adapting a pushed model to LGE scans alone."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import lgeseg
from lgeseg.analysis.scores import score
from lgeseg.cohorts.phantom import make_phantom, write_cohort
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.labels import FINDINGS, Label
from lgeseg.schemas.model_card import ModelCard, versions
from lgeseg.schemas.sequence import Sequence

from support import TINY, changed, run_again


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """LGE scans of patients 6 to 9, which `trained` has never seen."""
    folder = tmp_path_factory.mktemp("hospital")
    write_cohort(folder, source_patients=0, lge_patients=9)
    for path in list(folder.glob("*/patient[1-5]_*")):
        path.unlink()
    return folder


def test_corrected_results_are_all_adapted_on_and_scored_by_folds(scans, trained, tiny, tmp_path):
    results, start = tmp_path / "results", trained[1].pushed
    lgeseg.predict(scans / "c0t2lge", results, model=start)
    # This hospital draws a thicker wall, and its reader leaves the model's scar as it is.
    for number in (6, 8, 9):
        mask = nib.load(scans / f"lgegt/patient{number}_LGE_manual.nii.gz")
        voxels = np.array(mask.dataobj)
        voxels[voxels == 2221] = 200
        near_wall = ndimage.binary_dilation(voxels == 200, iterations=5, axes=(0, 1))
        voxels[near_wall & (voxels != 500)] = 200
        edited = nib.Nifti1Image(voxels, None, mask.header)
        edited.to_filename(results / f"patient{number}_LGE_seg.nii.gz")

    config = changed(tiny, recipe={"fine_tune": {"steps": 250}})
    run = RunFolder(tmp_path / "run")
    outcome, made = run_again(run, results, config, adapt_on=[], start=trained[0].root)
    result = outcome.evaluation
    assert list(result.patients) == ["patient6_LGE", "patient8_LGE", "patient9_LGE"]
    assert "SourceTrainer" not in made and len(list(run.checkpoints.iterdir())) == 3
    assert result.blessed and result.cohort["dice/Myo"] > result.start["dice/Myo"]
    assert "dice/Scar" not in result.cohort
    card, before = ModelCard.read(outcome.pushed), ModelCard.read(start)
    assert card.lineage == (before.fingerprint,) and len(card.trained_on) == 5

    lgeseg.predict(scans / "c0t2lge/patient6_LGE.nii.gz", tmp_path / "after", model=run.root)
    served = lgeseg.evaluate(tmp_path / "after", results).scans["patient6_LGE"]
    assert served["dice/Myo"] > result.patients["patient6_LGE"]["dice/Myo"] + 1e-4


def test_masks_with_no_rv_or_scar_unteach_neither(scans, trained, tiny, tmp_path):
    data = shutil.copytree(scans, tmp_path / "walls")
    for path in data.glob("lgegt/*"):
        mask = nib.load(path)
        voxels = np.array(mask.dataobj)
        voxels[voxels == 2221], voxels[voxels == 600] = 200, 0
        nib.Nifti1Image(voxels, None, mask.header).to_filename(path)
    config = changed(tiny, data={"walls": {"mask_values": {"myo": [200], "lv": [500]}}})
    run = RunFolder(tmp_path / "run")
    outcome, _ = run_again(run, data, config, ["patient6", "patient8"], trained[0].root)
    assert not {"dice/RV", "dice/Scar"} & outcome.evaluation.cohort.keys()

    def dice(model):
        phantom = make_phantom(10, Sequence.LGE)
        found = lgeseg.Segmenter(model).segment(phantom.image, phantom.spacing_mm)
        scores = score(found.nested, phantom.nested, phantom.spacing_mm, list(Label))
        return np.array([scores["dice/RV"], scores["dice/Scar"]])

    [adapted] = run.artifacts.glob("Packager/packaged/*/Format-Serving")
    card = ModelCard.read(adapted)
    assert card.findings == FINDINGS and card.mask_values.rv == (600,)
    before = dice(trained[1].pushed)
    assert (before > 0.5).all() and (dice(adapted) > before - 0.1).all()


def test_the_function_and_the_command_refuse_a_worse_model_alike(scans, trained, tmp_path, command):
    spoilt = "fine_tune = { steps = 3, learning_rate = 0.1 }"
    config, run = tmp_path / "run.toml", RunFolder(tmp_path / "run")
    config.write_text(f"{TINY.partition('fine_tune')[0].replace('= 0.5', '= 0')}{spoilt}")
    stages = []
    outcome = lgeseg.train(
        scans,
        run.root,
        adapt_on="patient6,patient7,patient8",
        start=trained[0].root,
        config=config,
        on_progress=lambda progress: stages.append(progress.stage),
    )
    assert outcome.pushed is None and "under the starting model's" in outcome.evaluation.verdict
    assert {"StartingModel", "LgeTrainer", "Evaluator"} <= set(stages)

    run.scores.unlink()
    options = ("--adapt-on", "patient6,patient7,patient8", "--from", trained[0].root)
    status, output, errors = command(
        "train", scans, "--out", run.root, "--config", config, *options
    )
    assert (status, errors) == (1, "") and not versions(run.serving)
    assert "Not blessed, so not pushed" in output and "tensorflow" not in output.lower()
    assert json.loads(run.scores.read_text()) == outcome.evaluation.model_dump(mode="json")
    # A volume in the log would make a line of megabytes.
    assert 0 < max(map(len, run.log.read_bytes().splitlines())) < 5000
