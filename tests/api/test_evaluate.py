import json
import shutil

import nibabel as nib
import numpy as np
import pytest

import lgeseg
from lgeseg.schemas.labels import ACDC

from reviewing import Oracle, scan_of
from support import blocks, save


def with_scar(mask, value):
    mask = mask.copy()
    mask[2:4, 1:8, 1:3] = value
    return mask


def test_it_gives_what_the_command_prints(cohort, tmp_path, command):
    lgeseg.predict(cohort, tmp_path, model=Oracle(), scar="fwhm")
    found = lgeseg.evaluate(tmp_path, cohort / "lgegt")
    printed = json.loads(command("evaluate", tmp_path, cohort / "lgegt", "--json")[1])
    assert printed == found.model_dump(mode="json")
    assert found.mean["dice/mean"] == 1 and 0.6 < found.mean["dice/Scar"] < 1
    assert found.agreement["lv_mass_g"].icc == 1 and found.agreement["scar_g"].n == 5
    assert "limits of agreement" in command("evaluate", tmp_path, cohort / "lgegt")[1]


def test_images_in_memory():
    predicted, true = (nib.Nifti1Image(blocks(v), np.eye(4)) for v in ((200, 500, 600), (2, 3, 1)))
    assert lgeseg.evaluate(predicted, true, values="acdc").mean["dice/mean"] == 1


def test_an_empty_pair_lifts_no_mean(tmp_path):
    for name, predicted in (("a", np.roll(blocks(), 1, 0)), ("b", 0 * blocks())):
        save(tmp_path / f"predicted/{name}_seg.nii.gz", predicted)
        save(tmp_path / f"true/{name}_manual.nii.gz", blocks() * predicted.any())
    found = lgeseg.evaluate(tmp_path / "predicted", tmp_path / "true")
    assert found.mean == found.scans["a"] | found.mean and list(found.scans) == ["a"]
    assert found.mean["dice/mean"] == found.scans["a"]["dice/mean"] < 0.8
    assert found.notes == ["b is not scored, as both masks are empty."]


def test_a_results_folder_says_what_its_values_are(cohort, tmp_path):
    lgeseg.predict(scan_of(cohort, 1), tmp_path, model=Oracle(values=ACDC))
    assert lgeseg.evaluate(tmp_path, cohort / "lgegt").mean["dice/mean"] == 1


@pytest.mark.parametrize(
    ("true", "values", "predicted"),
    [
        ((2, 3, 1), "acdc", (1, 2, 3)),
        ((2, 1, 0), "emidec", (2, 1, 3)),
        ((2, 3, 1), "acdc", (7, 8, 9)),
    ],
)
def test_a_prediction_with_other_values_is_refused(true, values, predicted, tmp_path):
    files = save(tmp_path / "a.nii", blocks(predicted)), save(tmp_path / "b.nii", blocks(true))
    with pytest.raises(lgeseg.InputError, match="--predicted-values"):
        lgeseg.evaluate(*files, values=values)
    own = "myo={},lv={},rv={}".format(*predicted)
    assert lgeseg.evaluate(*files, values=values, predicted_values=own).mean["dice/mean"] == 1
    assert lgeseg.evaluate(files[1], files[1], values=values).mean["dice/mean"] == 1


def test_scar_invented_in_a_healthy_heart_counts_against_the_mean(tmp_path):
    for name, true in (("healthy", blocks()), ("infarcted", with_scar(blocks(), 2221))):
        save(tmp_path / f"true/{name}_gd.nii.gz", true)
        save(tmp_path / f"predicted/{name}_seg.nii.gz", blocks())
    folders = tmp_path / "predicted", tmp_path / "true"
    found = lgeseg.evaluate(*folders)
    assert "dice/Scar" not in found.mean and "Scar is not scored" in found.notes[0]
    for name in found.scans:
        save(tmp_path / f"predicted/{name}_scar.nii.gz", with_scar(0 * blocks(), 1))
    mean = lgeseg.evaluate(*folders).mean
    assert (mean["dice/Scar"], mean["dice_affected/Scar"], mean["diagnosis/Scar"]) == (0.5, 1, 0.5)
    assert "dice/MVO" not in mean


def test_the_report_replaces_only_itself(tmp_path):
    mask, page = save(tmp_path / "a.nii", blocks()), tmp_path / "page.html"
    for _ in range(2):
        lgeseg.evaluate(mask, mask, report=page)
    with pytest.raises(lgeseg.InputError, match="Name a new file"):
        lgeseg.evaluate(mask, mask, report=shutil.copy(mask, page))
    assert page.read_bytes() == mask.read_bytes()
