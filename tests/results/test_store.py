"""No result is lost, however `predict` is called again."""

import itertools
import os
import shutil
import subprocess

import nibabel as nib
import numpy as np
import pytest

import lgeseg
from lgeseg.results import folder as folder_module
from lgeseg.schemas.labels import Label, region

from reviewing import PHANTOMS, Oracle, changed_since, edit, rows, scan_of, snapshot, voxels
from support import LGESEG


def actions(batch):
    return {result.name: result.action for result in batch.results}


def test_the_files_of_a_result(cohort, tmp_path):
    [result] = lgeseg.predict(scan_of(cohort, 1), tmp_path, model=Oracle()).results
    true, scar, mvo = PHANTOMS[1], voxels(result.scar).T, voxels(result.mvo).T
    assert np.array_equal(voxels(result.mask).T == 200, region(true.nested, Label.Myo))
    assert np.array_equal(scar, true.scar) and 0 < mvo.sum() == (mvo & scar).sum()
    row, voxel_g = rows(tmp_path)["patient1_LGE"], 6 * 1.1 * 1.1 * 1.05 / 1000
    assert float(row["scar_g"]) == pytest.approx(scar.sum() * voxel_g, abs=0.01)
    assert float(row["mvo_g"]) == pytest.approx(mvo.sum() * voxel_g, abs=0.01)
    assert (row["scar_source"], row["model"], row["flags"]) == ("model", result.model, "")
    assert '200 230 159 0 1 1 1 "Myocardium"' in (
        (tmp_path / "label-tables/seg-200-500-600.label").read_text().splitlines()
    )
    assert (tmp_path / "label-tables/scar.ctbl").read_text().endswith("1 Scar 240 228 66 255\n")


def test_a_model_without_scar_falls_back_to_the_rule(cohort, tmp_path):
    lgeseg.predict(scan_of(cohort, 2), tmp_path, model=Oracle())
    [result] = lgeseg.predict(scan_of(cohort, 2), tmp_path, model=Oracle(findings=())).results
    assert (result.measures.scar_source, result.measures.scar_rule) == ("rule", "anchored")
    assert voxels(result.scar).any() and not list(tmp_path.glob("*_mvo.nii.gz"))


def test_a_second_call_skips_what_is_done_and_touches_nothing(cohort, tmp_path):
    model, scans = Oracle(), [scan_of(cohort, 1), scan_of(cohort, 2)]
    lgeseg.predict(scans[0], tmp_path, model=model)
    batch = lgeseg.predict(scans, tmp_path, model=model)
    assert actions(batch) == {"patient1_LGE": "skipped", "patient2_LGE": "made"}
    before = snapshot(tmp_path)
    lgeseg.predict(scans, tmp_path, model=model)
    assert model.calls == 2 and not changed_since(before, tmp_path)


def test_another_model_says_what_it_replaces_and_spares_what_was_reviewed(cohort, tmp_path):
    scans = [scan_of(cohort, patient) for patient in (1, 2, 3, 4)]
    first = lgeseg.predict(scans, tmp_path, model=Oracle()).results
    wall, scar = edit(first[0].mask), edit(first[1].scar)
    lgeseg.accept(tmp_path, first[2].name)
    batch = lgeseg.predict(scans, tmp_path, model=Oracle("second"))
    assert list(actions(batch).values()) == ["kept", "kept", "kept", "replaced"]
    assert first[3].model in batch.results[3].remark
    assert (first[0].mask.read_bytes(), first[1].scar.read_bytes()) == (wall, scar)
    table = list(rows(tmp_path).values())
    assert [row["review"] for row in table] == ["corrected", "corrected", "accepted", "unreviewed"]
    assert [row["model"] == first[0].model for row in table] == [True, True, True, False]
    assert float(table[0]["lv_mass_g"]) < first[0].measures.lv_mass_g - 1

    [again] = lgeseg.predict(scans[0], tmp_path, model=Oracle(), overwrite=True).results
    assert (again.measures, again.review) == (first[0].measures, "unreviewed")


def test_a_namesake_replaces_nothing_and_keeps_its_name(cohort, tmp_path):
    scans = [scan_of(cohort, p, tmp_path / f"case{p}/DE.nii.gz") for p in (1, 2)]
    out = tmp_path / "out"
    [first] = lgeseg.predict(scans[0], out, model=Oracle()).results
    corrected = edit(first.mask)
    assert actions(lgeseg.predict(scans[1], out, model=Oracle())) == {"case2_DE": "made"}
    batch = lgeseg.predict(scans[::-1], out, model=Oracle())
    assert actions(batch) == {"case2_DE": "skipped", "DE": "kept"}
    assert first.mask.read_bytes() == corrected and list(rows(out)) == ["DE", "case2_DE"]


def test_namesakes_in_one_call_are_named_after_the_folders_that_differ(cohort, tmp_path):
    for patient in (1, 2):
        scan_of(cohort, patient, tmp_path / f"data/case{patient}/nifti/DE.nii.gz")
    batch = lgeseg.predict(tmp_path / "data", tmp_path / "out", model=Oracle())
    assert list(actions(batch)) == ["case1_DE", "case2_DE"]


def test_a_scan_that_has_moved_is_still_the_same_scan(cohort, tmp_path):
    scan, out = scan_of(cohort, 1, tmp_path / "a/DE.nii.gz"), tmp_path / "out"
    edit(lgeseg.predict(scan, out, model=Oracle()).results[0].mask)
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert "Run predict on it where it is now" in lgeseg.measure(out).failures[0].reason
    assert actions(lgeseg.predict(moved, out, model=Oracle())) == {"DE": "kept"}
    assert not lgeseg.measure(out).failures


def test_nothing_of_the_users_is_overwritten_in_the_scans_own_folder(cohort, tmp_path):
    scan_of(cohort, 1, tmp_path / "case1.nii.gz")
    shutil.copy(cohort / "lgegt/patient1_LGE_manual.nii.gz", tmp_path / "case1_seg.nii.gz")
    (tmp_path / "index.html").write_text("my own page")
    before = snapshot(tmp_path)
    batches = [lgeseg.predict(tmp_path, tmp_path, model=Oracle()) for _ in range(2)]
    assert [list(actions(batch).values()) for batch in batches] == [["made"], ["skipped"]]
    assert not changed_since(before, tmp_path) & set(before)
    assert "index.html is not as lgeseg wrote it" in batches[0].notes[0]


class Killed(BaseException):
    pass


def test_a_kill_at_any_write_loses_nothing_and_the_next_call_goes_on(cohort, tmp_path, monkeypatch):
    scans, start = [scan_of(cohort, 1), scan_of(cohort, 2)], tmp_path / "start"
    corrected = edit(lgeseg.predict(scans, start, model=Oracle()).results[0].mask)
    second, write = Oracle("second", findings=()), folder_module.write_atomically
    lgeseg.predict(scans, whole := shutil.copytree(start, tmp_path / "whole"), model=second)
    for allowed in itertools.count():
        out, writes = shutil.copytree(start, tmp_path / str(allowed)), itertools.count()

        def dying(path, content, writes=writes, allowed=allowed):
            if next(writes) >= allowed:
                raise Killed
            write(path, content)

        with monkeypatch.context() as patch:
            patch.setattr(folder_module, "write_atomically", dying)
            try:
                lgeseg.predict(scans, out, model=second)
                break
            except Killed:
                pass
        lgeseg.measure(out)
        lgeseg.predict(scans, out, model=second)
        assert (out / "patient1_LGE_seg.nii.gz").read_bytes() == corrected
        assert rows(out) == rows(whole)
    assert allowed > 5


def test_four_calls_at_once_lose_no_row(cohort, tmp_path):
    out, calls = tmp_path / "out", []
    for patient in (1, 2, 3, 4):
        scan = scan_of(cohort, patient, tmp_path / f"{patient}/DE.nii.gz")
        mask = cohort / f"lgegt/patient{patient}_LGE_manual.nii.gz"
        calls.append(subprocess.Popen([*LGESEG, "measure", scan, mask, "--out", out]))
    assert [call.wait() for call in calls] == [0] * 4
    assert len({row["lv_mass_g"] for row in rows(out).values()}) == 4


def test_any_failure_of_one_scan_is_listed_until_it_is_mended(cohort, tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "out"
    scan_of(cohort, 1, scans / "c.nii.gz")
    (scans / "a.nii.gz").write_bytes(b"broken")
    # The oracle fails on a scan that it does not know, as a library might.
    edit(scan_of(cohort, 2, scans / "b.nii.gz"), lambda image: image[::-1])
    batch = lgeseg.predict(scans, out, model=Oracle())
    assert [one.name for one in (*batch.failures, *batch.results)] == ["a", "b", "c"]
    assert "2 more failed" in batch.index.read_text()
    with pytest.raises(lgeseg.LgesegError, match="2 of 3 scans failed"):
        batch.require_complete()
    lgeseg.predict(scan_of(cohort, 3, scans / "a.nii.gz"), out, model=Oracle())
    assert "1 more failed" in batch.index.read_text()


def test_a_deleted_result_stays_deleted(cohort, tmp_path):
    batch = lgeseg.predict([scan_of(cohort, 1), scan_of(cohort, 2)], tmp_path, model=Oracle())
    batch.results[0].mask.unlink()
    batch.table.unlink()
    assert not lgeseg.measure(tmp_path).results and list(rows(tmp_path)) == ["patient2_LGE"]


def test_a_path_that_is_not_valid_text(cohort, tmp_path):
    scan = scan_of(cohort, 1, tmp_path / os.fsdecode(b"M\xfcller/caf\xe9.nii.gz"))
    edit(lgeseg.predict(scan, tmp_path / "out", model=Oracle()).results[0].mask)
    assert [one.review for one in lgeseg.measure(tmp_path / "out").results] == ["corrected"]


def test_a_phantoms_model_flags_any_other_scan(cohort, tmp_path):
    phantom = nib.load(scan_of(cohort, 1))
    other = nib.Nifti1Image(phantom.get_fdata() + 1, phantom.affine)
    batch = lgeseg.predict([phantom, other], tmp_path, model=Oracle(phantoms_only=True))
    flags = [result.measures.flags for result in batch.results]
    assert flags == [[], ["the model has learnt only from phantoms"]]
