"""The exported model, through `Segmenter` and `lgeseg predict`."""

import csv
import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

import lgeseg
from lgeseg import Segmenter
from lgeseg.models import store
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.model_card import CARD_PATH, ModelCard

from reviewing import snapshot
from support import noise, save


def test_a_model_from_a_later_release_asks_for_an_upgrade(model, tmp_path):
    card = shutil.copytree(model, tmp_path / "1") / CARD_PATH
    card.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade lgeseg"):
        Segmenter(tmp_path)


def test_predict_writes_a_mask_that_overlays_its_scan(model, cohort, tmp_path, command):
    status, output, _ = command("predict", cohort, "--model", model, "--out", tmp_path)
    assert status == 0 and len(list(tmp_path.glob("*_seg.nii.gz"))) == 5, output
    mask = sitk.ReadImage(tmp_path / "patient4_LGE_seg.nii.gz")
    assert mask.IsSameImageGeometryAs(sitk.ReadImage(cohort / "c0t2lge/patient4_LGE.nii.gz"))
    assert np.unique(sitk.GetArrayFromImage(mask)).tolist() == [0, 200, 500, 600]
    _, output, _ = command("evaluate", tmp_path, cohort / "lgegt", "--json")
    assert json.loads(output)["mean"]["dice/mean"] > 0.8


def test_predict_goes_on_past_a_bad_scan_and_keeps_earlier_rows(model, cohort, tmp_path, command):
    scans, out = tmp_path / "scans", tmp_path / "out"
    save(scans / "noise.nii", np.tile(noise(), (9, 9, 1)))
    (scans / "broken.nii.gz").write_bytes(b"broken")
    shutil.copy(cohort / "c0t2lge/patient1_LGE.nii.gz", scans / "=1+1 [red]<b>.nii.gz")
    command("predict", cohort / "c0t2lge/patient2_LGE.nii.gz", "--model", model, "--out", out)
    status, output, errors = command("predict", scans, "--model", model, "--out", out)
    assert status == 2 and "1 of 3 scans failed" in errors and "broken.nii.gz" in errors
    assert "[red]<b>_seg" in output and "CHECK: no heart found" in output

    with (out / "measurements.csv").open(encoding="utf-8-sig") as file:
        rows = {row["scan"]: row for row in csv.DictReader(file)}
    assert list(rows) == ["patient2_LGE", "'=1+1 [red]<b>", "noise"]
    assert (rows["noise"]["flags"], rows["noise"]["lv_volume_ml"]) == ("no heart found", "")
    assert not np.any(nib.load(out / "noise_seg.nii.gz").dataobj)
    assert "<b>" not in (out / "=1+1 [red]<b>_report.html").read_text()


def test_it_gives_what_the_command_writes(model, cohort, tmp_path, command, capfd):
    scan, news = cohort / "c0t2lge/patient2_LGE.nii.gz", []
    batch = lgeseg.predict(str(scan), tmp_path / "api", model=model, on_progress=news.append)
    assert not capfd.readouterr().out and (news[-1].done, news[-1].total) == (1, 1)
    command("predict", scan, "--model", model, "--out", tmp_path / "command")
    Segmenter(model).segment_file(scan, tmp_path / "file")
    api, *others = (
        {name: content for name, (_, content) in snapshot(tmp_path / way).items()}
        for way in ("api", "command", "file")
    )
    assert others == [api, api] and batch.results[0].measures.scar_source == "model"


def test_with_no_model_named_it_is_the_ready_one(model, cohort, tmp_path, command, monkeypatch):
    ready = shutil.copytree(model, tmp_path / "ready")
    ModelCard.read(ready).model_copy(update={"licence": "Non-commercial research."}).write(ready)
    monkeypatch.setattr(store, "READY_FOLDER", ready)
    _, output, _ = command("predict", cohort / "c0t2lge/patient2_LGE.nii.gz", "--out", tmp_path)
    for text in (output, (tmp_path / "patient2_LGE_report.html").read_text()):
        assert "Non-commercial research." in text


def test_nothing_to_segment_makes_no_folder(cohort, tmp_path):
    with pytest.raises(InputError, match="lgegt"):
        lgeseg.predict(cohort / "lgegt", tmp_path / "out")
    assert not (tmp_path / "out").exists()
