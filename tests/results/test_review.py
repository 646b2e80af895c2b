"""The loop: correct or accept results, measure them again, and train on them."""

import shutil

import nibabel as nib
import numpy as np
import pytest

import lgeseg
from lgeseg.results.reviewed import is_results_folder, reviewed_cases
from lgeseg.schemas.labels import Label

from reviewing import Oracle, changed_since, edit, rows, scan_of, snapshot, voxels


@pytest.fixture
def results(cohort, tmp_path):
    return lgeseg.predict([scan_of(cohort, p) for p in (1, 2, 3)], tmp_path, model=Oracle()).results


def test_only_the_edited_result_is_touched(results, tmp_path):
    before = snapshot(tmp_path)
    assert not lgeseg.measure(tmp_path).results and not changed_since(before, tmp_path)
    edit(results[1].mask)
    before = snapshot(tmp_path)
    [updated] = lgeseg.measure(tmp_path).results
    changed = {name for name in changed_since(before, tmp_path) if "records" not in name}
    assert changed == {"patient2_LGE_report.html", "measurements.csv", "index.html"}
    assert "low confidence" in results[1].measures.flags and not updated.measures.flags
    assert not lgeseg.measure(tmp_path).results


def test_scar_outside_a_corrected_wall_is_not_counted(results, tmp_path):
    edit(results[0].mask)
    [updated] = lgeseg.measure(tmp_path).results
    scar = voxels(updated.scar)
    share = scar[..., 2:].sum() / scar.sum()
    assert share < 1 and updated.measures.scar_g == pytest.approx(
        share * results[0].measures.scar_g
    )
    assert "g of scar lies outside the wall, and is not counted" in updated.report.read_text()


def test_erased_scar_takes_its_mvo_with_it(results, tmp_path):
    edit(results[0].scar, np.zeros_like)
    [updated] = lgeseg.measure(tmp_path).results
    found = updated.measures
    assert (found.scar_g, found.mvo_g, found.scar_source) == (0, 0, "mask")
    assert not voxels(updated.mvo).any() and rows(tmp_path)["patient1_LGE"]["scar_g"] == "0.00"


def test_a_rules_scar_follows_the_wall_until_a_person_corrects_it(cohort, tmp_path):
    [first] = lgeseg.predict(scan_of(cohort, 2), tmp_path, model=Oracle(findings=())).results
    assert voxels(first.scar)[..., :2].any()
    edit(first.mask)
    assert lgeseg.measure(tmp_path).results[0].measures.scar_source == "rule"
    assert not voxels(first.scar)[..., :2].any()
    assert Label.Scar not in reviewed_cases(tmp_path)[0].read()[2].labelled
    erased = edit(first.scar, np.zeros_like)
    assert lgeseg.measure(tmp_path, scar="fwhm").results[0].measures.scar_g == 0
    assert first.scar.read_bytes() == erased
    assert Label.Scar in reviewed_cases(tmp_path)[0].read()[2].labelled


def test_a_remote_region_drawn_in_the_folder(results, tmp_path):
    plain = lgeseg.measure(tmp_path, sd=3).results[0].measures
    assert (plain.scar_rule, plain.scar_sd, plain.remote_region) == ("nsd", 3, "darkest sector")
    edit(shutil.copy(results[0].mask, tmp_path / "patient1_LGE_remote.nii.gz"), lambda m: m == 200)
    [drawn] = lgeseg.measure(tmp_path).results
    assert drawn.measures.remote_region == "drawn" and drawn.measures.scar_g < plain.scar_g / 2


def test_a_mask_that_an_editor_renumbered(results, tmp_path):
    edit(results[0].mask, lambda mask: np.searchsorted([0, 200, 500, 600], mask))
    edit(results[1].mask)
    batch = lgeseg.measure(tmp_path)
    assert "--values" in batch.failures[0].reason and batch.results[0].name == "patient2_LGE"
    [updated] = lgeseg.measure(tmp_path, values="myo=1,lv=2,rv=3").results
    assert updated.measures.lv_mass_g == results[0].measures.lv_mass_g
    assert "failed." not in batch.index.read_text()


def test_a_correction_saved_under_another_name_is_pointed_out(results, tmp_path):
    nib.load(results[0].mask).to_filename(tmp_path / "patient1_LGE_seg-label.nii")
    [note] = lgeseg.measure(tmp_path).notes
    assert "patient1_LGE_seg-label.nii is not read" in note and str(results[0].mask) in note


def test_one_mask_of_the_folder_measured_with_its_scan(results, cohort, tmp_path):
    corrected = edit(results[0].mask)
    found = lgeseg.measure(scan_of(cohort, 1), results[0].mask, out=tmp_path, scar="fwhm")
    assert rows(tmp_path)["patient1_LGE"]["grey_zone_g"] == f"{found.grey_zone_g:.2f}"
    assert len(rows(tmp_path)) == 3 and results[0].mask.read_bytes() == corrected


def test_only_reviewed_results_are_trained_on(results, cohort, tmp_path, command):
    assert is_results_folder(tmp_path) and not is_results_folder(cohort)
    with pytest.raises(lgeseg.InputError, match="no reviewed result"):
        reviewed_cases(tmp_path)
    assert command("accept", tmp_path, "patient2_LGE", "patient9")[0] == 2
    edit(results[0].mask)
    assert command("accept", tmp_path, results[2].report)[0] == 0
    cases = reviewed_cases(tmp_path)
    assert [case.patient for case in cases] == ["patient1_LGE", "patient3_LGE"]
    (_, corrected, values), (_, accepted, _) = (case.read() for case in cases)
    assert not corrected[:2].any() and Label.Scar not in values.labelled and Label.MVO in accepted
    edit(tmp_path / "patient1_LGE_scar.nii.gz", lambda scar: np.roll(scar, 1, 0))
    assert Label.Scar in reviewed_cases(tmp_path)[0].read()[1]
    command("accept", tmp_path, "patient3_LGE", "--undo")
    assert len(reviewed_cases(tmp_path)) == 1
