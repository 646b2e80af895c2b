"""A results folder that release 0.1.0 wrote, with that release's own code."""

import shutil

import pytest

import lgeseg
from lgeseg.results.reviewed import reviewed_cases

from reviewing import Oracle, changed_since, edit, rows, scan_of, snapshot
from support import run_first_release

# Its `predict` wrote what its `measure --out` did, and the mask.
WRITE = """
import shutil, sys
from lgeseg.cli import app
for name in ("patient1_LGE", "patient2_LGE"):
    mask = shutil.copy(f"{sys.argv[1]}/lgegt/{name}_manual.nii.gz", f"results/{name}_seg.nii.gz")
    scan = f"{sys.argv[1]}/c0t2lge/{name}.nii.gz"
    assert not app(["measure", scan, mask, "--out", "results"], standalone_mode=False)
"""


@pytest.fixture(scope="module")
def stored(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    true = shutil.copytree(cohort, folder / "data")
    for mask in true.glob("lgegt/*"):
        edit(mask, lambda values: values - 2021 * (values == 2221))
    (folder / "results").mkdir()
    run_first_release(folder, WRITE, true)
    return folder / "results"


@pytest.fixture
def old(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "results")


def test_it_opens_whole(old, cohort):
    before, table = snapshot(old), rows(old)
    assert not lgeseg.measure(old).results
    batch = lgeseg.predict(scan_of(cohort, 3), old, model=Oracle())
    assert changed_since(before, old) & set(before) == {"measurements.csv"}
    for name, row in table.items():
        assert list(rows(old)[name].items())[: len(row)] == list(row.items())
        assert f"{name}_report.html" in batch.index.read_text()


def test_its_masks_count_as_corrected(old, cohort):
    masks, table = {path: path.read_bytes() for path in old.glob("*.nii.gz")}, rows(old)
    batch = lgeseg.predict([scan_of(cohort, 1), scan_of(cohort, 2)], old, model=Oracle())
    assert [(one.action, one.review) for one in batch.results] == [("kept", "corrected")] * 2
    assert {path: path.read_bytes() for path in old.glob("*.nii.gz")} == masks
    for key in ("lv_mass_g", "scar_g", "scar_rule"):
        assert [row[key] for row in rows(old).values()] == [row[key] for row in table.values()]


def test_another_patient_with_the_same_name_gets_a_result_of_their_own(old, cohort, tmp_path):
    scan = scan_of(cohort, 4, tmp_path / "new/patient1_LGE.nii.gz")
    [result] = lgeseg.predict(scan, old, model=Oracle()).results
    assert (result.name, result.action) == ("new_patient1_LGE", "made")


def test_a_mask_edited_since_is_measured_and_then_trained_on(old, cohort):
    mass_g = float(rows(old)["patient2_LGE"]["lv_mass_g"])
    edit(old / "patient2_LGE_seg.nii.gz")
    [result] = lgeseg.measure(old).results
    assert result.name == "patient2_LGE" and result.measures.lv_mass_g < mass_g - 1
    with pytest.raises(lgeseg.InputError, match="Run predict on the scans"):
        reviewed_cases(old)
    lgeseg.predict([scan_of(cohort, 1), scan_of(cohort, 2)], old, model=Oracle())
    assert [case.patient for case in reviewed_cases(old)] == ["patient2_LGE"]
