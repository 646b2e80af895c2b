"""Data sets as their owners publish them, and manifests that name any format."""

import json

import numpy as np
import pytest
import SimpleITK as sitk

from lgeseg.cohorts.plan import Plan, make_plan
from lgeseg.imaging.dicom_seg import segmentation_bytes
from lgeseg.imaging.inputs import read_scan
from lgeseg.schemas.config import Config
from lgeseg.schemas.labels import EMIDEC, MNMS, STRUCTURES, Label, MaskValues

from exports import heart, images, write
from support import blocks, noise, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def plan_of(source):
    """As the pipeline's own environment gets it."""
    return Plan.model_validate_json(make_plan([source], [], Config()).model_dump_json())


def cases_of(source):
    plan = plan_of(source)
    assert plan.problems == []
    return [entry.case for entry in plan.entries]


def test_myops_gives_its_one_mask_to_the_lge_scan(tmp_path):
    for patient, wall in ((1, 2221), (2, 200)):
        for n, sequence in enumerate(("C0", "T2", "DE")):
            save(tmp_path / f"train25/myops_{patient}_{sequence}.nii.gz", noise(10 * patient + n))
        mask = blocks()
        mask[2, 1, 1] = wall
        save(tmp_path / f"train25_myops_gd/myops_{patient}_gd.nii.gz", mask)
    cases = cases_of(tmp_path)
    assert [(case.patient, case.sequence) for case in cases] == [
        (f"myops_{n}", "LGE") for n in (1, 2)
    ]
    assert [np.sum(case.read()[1] == Label.Scar) for case in cases] == [1, 0]
    assert all(Label.Scar in case.mask_values.labelled for case in cases)
    (tmp_path / "train25/myops_2_DE.nii.gz").unlink()
    assert "myops_2_gd.nii.gz has no LGE scan" in plan_of(tmp_path).problems[0]


def test_mnms_gives_each_outlined_phase(tmp_path):
    mask = blocks((2, 1, 3))
    save(tmp_path / "A1/A1_sa.nii.gz", np.stack([noise(n) for n in range(3)], -1))
    save(tmp_path / "A1/A1_sa_gt.nii.gz", np.stack([mask, 0 * mask, mask[::-1]], -1))
    first, second = cases_of(tmp_path)
    assert (second.patient, second.split, second.mask_values) == ("A1", "source", MNMS)
    scan, labels, _ = second.read()
    np.testing.assert_array_equal(scan.voxels.T, noise(2))
    np.testing.assert_array_equal(labels.T, blocks((1, 2, 3))[::-1])
    np.testing.assert_array_equal(first.read()[0].voxels.T, noise(0))


def nnunet(folder, channels, labels, parts=("Tr",), ending=".nii.gz"):
    def store(name, voxels):
        (folder / name).parent.mkdir(exist_ok=True)
        sitk.WriteImage(sitk.ReadImage(save(folder / "x.nii", voxels)), folder / f"{name}{ending}")

    for index, part in enumerate(parts):
        for n in range(len(channels)):
            store(f"images{part}/p{index}_{n:04d}", noise(10 * index + n))
        store(f"labels{part}/p{index}", blocks((2, 3, 1)))
    description = {"channel_names": dict(enumerate(channels)), "labels": {"background": 0} | labels}
    (folder / "dataset.json").write_text(json.dumps(description))
    return folder


PLAIN = {"RV": 1, "Myo": 2, "LV": 3}


@pytest.mark.parametrize(
    ("labels", "more"),
    [
        ({"all": [1, 2, 3, 4], "RV": [1], "Myo": [2, 4], "LV": 3, "scar": [4]}, {"scar": [4]}),
        (PLAIN | {"infarct": 4, "no-reflow": 5}, {"scar": [4], "mvo": [5]}),
        (PLAIN | {"left atrium": 4, "edema": 5}, {"myo": [2, 5], "background": [4]}),
    ],
)
def test_nnunet_labels_and_regions(labels, more, tmp_path):
    [case] = cases_of(nnunet(tmp_path, ["LGE"], labels))
    expected = MaskValues(**{"rv": [1], "myo": [2], "lv": [3]} | more)
    assert (case.mask_values.labelled, case.mask_values.all) == (expected.labelled, expected.all)


def test_nnunet_gives_its_lge_channel_and_keeps_its_test_set(tmp_path):
    cases = cases_of(nnunet(tmp_path, ["C0", "LGE", "T2"], PLAIN, ("Ts", "Tr", "Tr", "Ts"), ".mha"))
    assert [case.split for case in cases] == ["test", "adapt", "adapt", "test"]
    np.testing.assert_array_equal(cases[0].read()[0].voxels.T, noise(1))


def outlined(folder, patient, **tags):
    tags = {"PatientID": f"H{patient}", "StudyInstanceUID": f"2.25.{patient}"} | tags
    write(folder / "cine", images(heart(patient).showing(heart(9).voxels), 2, "cine", **tags))
    scan = read_scan(write(folder / "lge", images(heart(patient), **tags)))
    (folder / "outline").write_bytes(
        segmentation_bytes(scan, heart(patient).labels, [*STRUCTURES, Label.Scar])
    )


def test_an_export_with_segs_is_a_cohort(tmp_path):
    outlined(tmp_path / "a", 1)
    outlined(tmp_path / "b", 2)
    outlined(tmp_path / "c", 3, PatientID="H1")
    cases = cases_of(tmp_path)
    assert [case.patient for case in cases] == ["H1", "H1", "H2"]
    assert plan_of(tmp_path).fold_of == {"H1": 0, "H2": 1}
    np.testing.assert_array_equal(cases[2].read()[1], heart(2).labels)
    (tmp_path / "b/second").write_bytes((tmp_path / "b/outline").read_bytes())
    assert "both outline" in plan_of(tmp_path).problems[0]


def test_a_manifest_names_dicom_with_its_series(tmp_path):
    outlined(tmp_path / "a", 1)
    (tmp_path / "copy").write_bytes((tmp_path / "a/outline").read_bytes())
    save(tmp_path / "b.nii", np.stack([noise(0), noise(1)], -1))
    save(tmp_path / "b_mask.nii", blocks((2, 1, 3)))
    (tmp_path / "list.csv").write_text(
        "patient,sequence,image,mask,series,phase,mask_values\n"
        "a,LGE,a,a/outline,,ED,\n"
        "a2,cine,a,copy,1.0,,\n"
        'b,LGE,b.nii,b_mask.nii,,2,"myo=2,lv=1,scar=3,mvo=4"\n'
    )
    lge, cine, other = cases_of(tmp_path / "list.csv")
    for case, voxels in ((lge, heart(1).voxels), (cine, heart(9).voxels), (other, noise(1).T)):
        np.testing.assert_array_equal(case.read()[0].voxels, voxels)
    assert other.mask_values == EMIDEC


@pytest.mark.parametrize(
    ("notes", "line"),
    [
        (["", '"blurred', "", ""], 3),
        (["", "", "", '"blurred'], 5),
        (['"a', "", 'b"', ""], 2),
        (['"two\nlines, at that"', '5" coil', "", ""], None),
    ],
)
def test_an_open_quote_loses_no_row(notes, line, tmp_path):
    rows = [f"p{n},LGE,a.nii,,{note}\n" for n, note in enumerate(notes)]
    (tmp_path / "a.csv").write_text("".join(["patient,sequence,image,mask,notes\n", *rows]))
    plan = plan_of(tmp_path / "a.csv")
    if line:
        assert f"line {line}: a quotation mark" in plan.problems[0]
    else:
        assert (plan.problems, len(plan.unlabelled)) == ([], 4)
