import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from lgeseg.cohorts.plan import make_plan
from lgeseg.schemas.config import Config, parse_config
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.features import Split
from lgeseg.schemas.labels import ACDC, EMIDEC, MSCMRSEG, MaskValues

from support import blocks, lgeseg, noise, real_data, save, stored_as


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "lab"
    scans = [(1, "C0"), (2, "C0"), (1, "T2"), (1, "LGE"), (2, "LGE"), (3, "LGE"), (10, "LGE")]
    for seed, (patient, tag) in enumerate(scans):
        save(folder / f"c0t2lge/patient{patient}_{tag}.nii.gz", noise(seed))
        save(
            folder / f"{tag.lower()}gt/patient{patient}_{tag}_manual.nii.gz",
            np.roll(blocks(), seed % 5, 2),
        )
    return folder


def plan_of(*sources, adapt_on=(), toml=""):
    return make_plan(sources, adapt_on, parse_config("default", toml, "test"))


def listed(plan):
    return [(e.case.patient, e.case.sequence, e.case.split) for e in plan.entries]


def test_mscmrseg_as_downloaded(data):
    save(data / "c0t2lge/patient45_LGE.nii.gz", noise(45))
    for junk in ("__MACOSX/c0t2lge/patient7_LGE.nii.gz", "c0t2lge/._patient1_LGE.nii.gz"):
        save(data / junk, noise())
    plan = plan_of(data, adapt_on=["patient1", "patient10"])
    plan.require_trainable()
    assert listed(plan) == [
        ("patient1", "bSSFP", "source"),
        ("patient1", "LGE", "adapt"),
        ("patient1", "T2", "source"),
        ("patient2", "bSSFP", "source"),
        ("patient2", "LGE", "test"),
        ("patient3", "LGE", "test"),
        ("patient10", "LGE", "adapt"),
    ]
    assert [case.patient for case in plan.unlabelled] == ["patient45"]


def test_acdc_and_emidec_together_keep_their_own_values_and_patients(data, tmp_path):
    save(tmp_path / "acdc/patient1/patient1_frame01.nii.gz", noise(20))
    save(tmp_path / "acdc/patient1/patient1_frame01_gt.nii.gz", blocks((2, 3, 1)))
    save(tmp_path / "acdc/patient1/patient1_4d.nii.gz", noise(21)[..., None].repeat(2, -1))
    save(tmp_path / "emidec/Case_P1/Images/Case_P1.nii.gz", noise(22))
    save(tmp_path / "emidec/Case_P1/Contours/Case_P1.nii.gz", blocks((2, 1, 3)))
    plan = plan_of(data, tmp_path / "acdc", tmp_path / "emidec", adapt_on=["Case_P1"])
    plan.require_trainable()
    assert plan.patients(Split.SOURCE) == ["lab/patient1", "lab/patient2", "acdc/patient1"]
    assert plan.cases(Split.SOURCE)[-1].mask_values == ACDC
    assert plan.cases(Split.ADAPT)[0].mask_values == EMIDEC


def test_a_name_in_two_data_sets_must_be_spelt_out(data, tmp_path):
    save(tmp_path / "other/patient1_LGE.nii.gz", noise(30))
    save(tmp_path / "other/patient1_LGE_manual.nii.gz", blocks())
    assert (
        "could be lab/patient1 or other/patient1"
        in (plan_of(data, tmp_path / "other", adapt_on=["patient1"]).problems[0])
    )
    plan = plan_of(data, tmp_path / "other", adapt_on=["other/patient1"])
    assert "lab/patient1" in plan.patients(Split.TEST)


@pytest.fixture
def nnunet(tmp_path):
    def make(description):
        folder = tmp_path / "Dataset1"
        save(folder / "imagesTr/a_01_0000.nii.gz", noise())
        save(folder / "labelsTr/a_01.nii.gz", blocks((2, 1, 3)))
        (folder / "dataset.json").write_text(json.dumps(description))
        return folder

    return make


@pytest.mark.parametrize(
    "description",
    [
        {"channel_names": {"0": "LGE"}, "labels": {"bg": 0, "LV": 1, "myocardium": 2, "RV": 3}},
        {"modality": {"0": "LGE"}, "labels": {"0": "bg", "1": "LVC", "2": "MLV", "3": "rv"}},
    ],
)
def test_nnunet(description, nnunet):
    [entry] = plan_of(nnunet(description)).entries
    assert (entry.case.patient, entry.case.sequence) == ("a_01", "LGE")
    assert entry.case.mask_values == MaskValues(myo=(2,), lv=(1,), rv=(3,))


def test_nnunet_that_says_too_little_asks_for_settings(nnunet):
    folder = nnunet({"channel_names": {"0": "MRI"}, "labels": {"a": 1, "b": 2, "c": 3}})
    assert 'sequence = "LGE"' in plan_of(folder).problems[0]
    toml = '[data.Dataset1]\nsequence = "T2"\n'
    assert "mask_values" in plan_of(folder, toml=toml).problems[0]
    plan = plan_of(folder, toml=toml + "mask_values = { myo = [2], lv = [1], rv = [3] }")
    assert (plan.problems, listed(plan)) == ([], [("a_01", "T2", "source")])


MANIFEST = """patient,sequence,image,mask,split
007,bSSFP,c0t2lge/patient1_C0.nii.gz,c0gt/patient1_C0_manual.nii.gz,
007,LGE,c0t2lge/patient1_LGE.nii.gz,lgegt/patient1_LGE_manual.nii.gz,adapt
7,LGE,c0t2lge/patient2_LGE.nii.gz,lgegt/patient2_LGE_manual.nii.gz,test
"""
AS_SAVED = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "capitals": lambda text: text.replace("patient,", "Patient,").replace(",LGE,", ",lge,"),
    "spaces": lambda text: text.replace(",", " , "),
    "empty rows": lambda text: text.replace("\n", "\n,,,,\n\n"),
    "title": lambda text: "Our cohort, 2026\n\n" + text,
    "backslashes": lambda text: text.replace("/", "\\"),
    "quotes": lambda text: text.replace("007", '"007"'),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_manifest_as_spreadsheets_save_it(form, data):
    (data / "scans.csv").write_bytes(AS_SAVED[form](MANIFEST).encode())
    plan = plan_of(data / "scans.csv")
    plan.require_trainable()
    expected = [("007", "bSSFP", "source"), ("007", "LGE", "adapt"), ("7", "LGE", "test")]
    assert listed(plan) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MANIFEST.replace("\n7,", "\n007,").encode(), "007 has LGE scans in both"),
        (MANIFEST.replace("bSSFP", "CT").encode(), "line 2: the sequence 'CT'"),
        (MANIFEST.replace(",test", ",val").encode(), "adapt or test, not 'val'"),
        (MANIFEST.replace("mask", "label").encode(), "no header row"),
        (MANIFEST.replace("c0gt/", "gone/").encode(), "does not exist"),
        (MANIFEST.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_a_bad_manifest_names_the_cause(content, cause, data):
    (data / "scans.csv").write_bytes(content)
    assert cause in "\n".join(plan_of(data / "scans.csv").problems)


def test_all_problems_come_at_once(data, command):
    (data / "c0t2lge/patient2_C0.nii.gz").unlink()
    (data / "c0t2lge/patient1_T2.nii.gz").write_bytes(b"")
    stored_as(data / "c0t2lge/patient3_LGE.nii.gz", noise(4), (1, 0, 2), (1, -1, 1))
    save(data / "patient9_frame01.nii.gz", noise(9))
    save(data / "lgegt/patient10_LGE_manual.nii.gz", blocks() * 0)
    status, _, errors = command("check", data, "--adapt-on", "patient1, pateint2")
    assert status == 2
    for problem in (
        "patient2_C0_manual.nii.gz has no scan",
        "patient9_frame01.nii.gz has no mask",
        "patient1_T2.nii.gz is cut short",
        "are the same scan",
        "outlines nothing",
        "Did you mean patient2?",
    ):
        assert problem in errors


def test_a_structure_that_is_never_outlined_is_not_learnt_as_background(data):
    for mask in data.glob("lgegt/*"):
        save(mask, blocks((200, 500, 0)))
    assert "outlines the RV" in plan_of(data).problems[0]


def test_empty_splits_say_why(data):
    with pytest.raises(InputError, match="no labelled LGE patient is left to test on"):
        plan_of(data, adapt_on=[f"patient{n}" for n in (1, 2, 3, 10)]).require_trainable()
    shutil.rmtree(data / "lgegt")
    with pytest.raises(InputError, match="The adapt split is empty"):
        plan_of(data).require_trainable()


@pytest.mark.parametrize("mask", ["lgegt/patient2_LGE_manual.nii.gz", "copy.nii.gz"])
def test_a_test_mask_is_never_trained_on_with_another_sequence(mask, data):
    shutil.copy(data / "lgegt/patient2_LGE_manual.nii.gz", data / "copy.nii.gz")
    (data / "scans.csv").write_text(MANIFEST + f"7,T2,c0t2lge/patient1_T2.nii.gz,{mask},")
    [problem] = plan_of(data / "scans.csv").problems
    assert "is the test mask of 7, but it would be trained on" in problem


def test_a_structure_that_is_scored_is_also_written(data):
    save(data / "lgegt/patient1_LGE_manual.nii.gz", blocks((2, 1, 0)))
    header, *rows = MANIFEST.splitlines()
    values = ("mscmrseg", "emidec", "mscmrseg")
    lines = [f"{header},mask_values", *map(",".join, zip(rows, values, strict=True))]
    (data / "scans.csv").write_text("\n".join(lines))
    assert plan_of(data / "scans.csv").lge_mask_values() == MSCMRSEG


def test_a_drawn_split_is_by_patient_and_follows_the_seed(data):
    plans = [make_plan([data], [], Config(seed=seed)) for seed in (0, 0, 1, 2, 3, 4)]
    tested = [tuple(plan.patients(Split.TEST)) for plan in plans]
    assert tested[0] == tested[1] and len(set(tested)) > 1
    for plan in plans:
        assert len(plan.patients(Split.ADAPT)) == 3
        assert not set(plan.patients(Split.ADAPT)) & set(plan.patients(Split.TEST))


def test_check_needs_no_tensorflow(data):
    code = "import sys; sys.modules['tensorflow'] = None; from lgeseg.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "check", data], capture_output=True, text=True
    )
    assert done.returncode == 0 and "8 x 1.5 x 1.25" in done.stdout


@pytest.mark.parametrize(
    ("name", "scans", "first_spacing"),
    [
        ("mscmrseg", 60, (12, 0.725, 0.725)),
        ("acdc", 158, (10, 1.5625, 1.5625)),
        ("emidec", 66, (10, 1.4583, 1.4583)),
    ],
)
def test_the_public_data_sets_as_they_are(name, scans, first_spacing):
    plan = plan_of(real_data(name))
    assert (plan.problems, len(plan.entries)) == ([], scans)
    assert plan.entries[0].spacing_mm == pytest.approx(first_spacing, abs=1e-3)


def test_one_patient_typed_in_two_ways_is_not_taken_for_two(tmp_path):
    (tmp_path / "a.csv").write_text("patient,sequence,image,mask\nP 1,LGE,a.nii,\np1,LGE,b.nii,")
    [problem] = make_plan([tmp_path / "a.csv"], [], Config()).problems
    assert "are 'P 1' and 'p1' one patient?" in problem


def test_a_name_that_the_locale_lacks_is_still_printed(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("patient,sequence,image,mask\nMüller,LGE,a.nii,")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "M\\xfcller" in lgeseg("check", tmp_path / "a.csv").stdout


def test_a_few_lge_patients_alone_are_all_adapted_on_and_scored_by_folds(data):
    shutil.rmtree(data / "c0gt"), shutil.rmtree(data / "t2gt")
    plan = plan_of(data)
    plan.require_trainable()
    assert plan.splits == [Split.ADAPT]
    assert plan.fold_of == {"patient1": 0, "patient2": 1, "patient3": 0, "patient10": 1}
    assert not plan_of(data, adapt_on=["patient1"]).fold_of
    for patient in (2, 3, 10):
        (data / f"lgegt/patient{patient}_LGE_manual.nii.gz").unlink()
    assert "Label another" in plan_of(data).shortfalls[0]
