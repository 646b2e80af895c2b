import json

import nibabel as nib
import pytest

import lgeseg

from reviewing import PHANTOMS, Oracle, edit, rows, scan_of, voxels
from support import blocks, noise, real_data, save


@pytest.fixture
def pair(cohort):
    return scan_of(cohort, 2), cohort / "lgegt/patient2_LGE_manual.nii.gz"


def test_it_gives_what_the_command_prints(pair, command, capfd):
    found = lgeseg.measure(*map(str, pair))
    assert capfd.readouterr() == ("", "")
    assert json.loads(command("measure", *pair, "--json")[1]) == found.model_dump()
    assert found == lgeseg.measure(*map(nib.load, pair))
    true = PHANTOMS[2]
    assert found.scar_percent == pytest.approx(100 * true.scar.sum() / (true.labels == 1).sum())
    output = command("measure", *pair)[1]
    assert "apical lateral" in output and "Scar is from the mask" in output


def test_a_folder_gives_what_the_command_prints(cohort, tmp_path, command):
    for out in (tmp_path / "api", tmp_path / "command"):
        edit(lgeseg.predict(scan_of(cohort, 1), out, model=Oracle()).results[0].mask)
    [result] = lgeseg.measure(tmp_path / "api").results
    printed = json.loads(command("measure", tmp_path / "command", "--json")[1])
    assert printed == {result.name: result.measures.model_dump()}
    assert "nothing, as no mask has changed" in command("measure", tmp_path / "api")[1]


def test_small_values_must_be_explained(tmp_path, command):
    files = save(tmp_path / "a.nii", noise()), save(tmp_path / "b.nii", blocks((1, 2, 3)))
    status, _, errors = command("measure", *files)
    assert status == 2 and "--values" in errors
    assert command("measure", *files, "--values", "myo=1,lv=2,rv=3", "--out", tmp_path)[0] == 0
    assert rows(tmp_path)["a"]["lv_volume_ml"] == "0.54" and (tmp_path / "a_report.html").exists()


def test_a_drawn_remote_region_stays_with_its_result(pair, tmp_path, command):
    mask = nib.load(pair[1])
    remote = save(tmp_path / "remote.nii", (voxels(pair[1]) == 200).astype("u1"), mask.affine)
    options = ("--sd", 4, "--remote", remote, "--out", tmp_path / "out", "--json")
    first = json.loads(command("measure", *pair, *options)[1])
    assert (first["scar_rule"], first["scar_sd"], first["remote_region"]) == ("nsd", 4, "drawn")
    edit(tmp_path / "out/patient2_LGE_seg.nii.gz")
    assert lgeseg.measure(tmp_path / "out").results[0].measures.remote_region == "drawn"


@pytest.mark.parametrize("options", [{"scar": "otsu"}, {"scar": "fwhm", "sd": 3}, {"sd": 0}])
def test_a_wrong_rule(options, pair):
    with pytest.raises(lgeseg.InputError, match=r"rule|above 0"):
        lgeseg.measure(*pair, **options)


def test_a_scan_alone_is_no_results_folder(pair):
    with pytest.raises(lgeseg.InputError, match="give its mask too"):
        lgeseg.measure(pair[0])


def test_an_experts_scar_is_taken_as_labelled():
    case = real_data("emidec/Case_P066")
    found = lgeseg.measure(*(case / kind / "Case_P066.nii.gz" for kind in ("Images", "Contours")))
    assert (round(found.scar_percent, 1), found.mvo_g, found.scar_source) == (5.9, 0, "mask")
