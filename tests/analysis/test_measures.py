import itertools
import json

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from lgeseg.analysis.measures import measure
from lgeseg.analysis.segments import _apex_comes_first
from lgeseg.cohorts.cohort import find_cohort
from lgeseg.cohorts.phantom import make_phantom
from lgeseg.imaging import nifti
from lgeseg.imaging.volume import Volume
from lgeseg.schemas.labels import STRUCTURES
from lgeseg.schemas.measures import ScarRule
from lgeseg.schemas.sequence import Sequence

from support import real_data, save, stored_as

ALL = list(STRUCTURES)
PIXEL_MM, SLICE_MM = 0.5, 8.0
CAVITY_MM = np.linspace(28, 12, 9)
# Seen from the apex: columns run to the patient's left, rows backwards, and slices to the apex.
VIEW = np.diag([-PIXEL_MM, -PIXEL_MM, -SLICE_MM, 1])


def heart(thickness_mm=lambda segment: 8 + 0 * segment):
    """Labels with the RV at the left, joined from 120 to 240 degrees, and each voxel's segment."""
    axis = (np.arange(280) - 139.5) * PIXEL_MM
    plane = axis[None, None, :] - 1j * axis[None, :, None]
    degrees, radius = np.degrees(np.angle(plane)) % 360, np.abs(plane) - CAVITY_MM[:, None, None]
    six, four = (degrees - 60) % 360 // 60, (degrees - 45) % 360 // 90
    segment = np.concatenate([1 + six] * 3 + [7 + six] * 3 + [13 + four] * 3)
    wall = thickness_mm(segment)
    rv = (np.abs(degrees - 180) < 60) & (radius < 30)
    return np.select([radius < 0, radius < wall, rv], [2, 1, 3]).astype(np.uint8), segment, radius


def scan_of(labels, image=None, spacing=(SLICE_MM, PIXEL_MM, PIXEL_MM), placed=True):
    image = np.array([0, 10, 100, 90], np.float32)[labels] if image is None else image
    return Volume(image, spacing, VIEW[:, [2, 1, 0, 3]], placed, "test")


def test_known_shapes():
    labels, _, _ = heart()
    found, scar = measure(scan_of(labels), labels, ALL)

    def ring_ml(inner, outer):
        return np.pi * ((CAVITY_MM + outer) ** 2 - inner**2).sum() * SLICE_MM / 1000

    assert found.lv_volume_ml == pytest.approx(ring_ml(0 * CAVITY_MM, 0), rel=0.01)
    assert found.lv_mass_g == pytest.approx(1.05 * ring_ml(CAVITY_MM, 8), rel=0.01)
    assert found.rv_volume_ml == pytest.approx(ring_ml(CAVITY_MM + 8, 30) / 3, rel=0.01)
    assert [s.thickness_mm for s in found.segments] == pytest.approx([8] * 16, rel=0.01)
    assert (found.scar_percent, scar.any(), found.flags, found.absent) == (0, False, [], {})


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
@pytest.mark.parametrize("flips", list(itertools.product((1, -1), repeat=3)))
def test_each_segment_is_where_the_aha_puts_it(order, flips, tmp_path):
    labels, _, _ = heart(lambda segment: 6 + segment / 2)
    stored = nifti.read_volume(stored_as(tmp_path / "a.nii", labels.T, order, flips, VIEW))
    found, _ = measure(stored, stored.voxels, ALL)
    expected = [6 + number / 2 for number in range(1, 17)]
    assert [s.thickness_mm for s in found.segments] == pytest.approx(expected, rel=0.02)
    assert found.segments[8].name == "mid inferoseptal"


def test_the_apex_is_found_when_the_lv_also_narrows_at_the_base():
    labels = np.zeros((6, 60, 60), np.uint8)
    for index, (lv_px, rv_px) in enumerate(
        [(20, 0), (24, 8), (26, 14), (26, 18), (20, 18), (12, 12)]
    ):
        labels[index, :lv_px, :lv_px], labels[index, 30 : 30 + rv_px, :20] = 2, 3
    assert _apex_comes_first(labels) and not _apex_comes_first(labels[::-1])


@pytest.mark.parametrize(
    ("name", "sequence", "expected"), [("mscmrseg", "LGE", True), ("acdc", "bSSFP", False)]
)
def test_the_apex_of_every_real_stack(name, sequence, expected):
    cases = [case for case in find_cohort([real_data(name)], {}).cases if case.sequence == sequence]
    stacks = ([one for one in case.read()[1] if 1 in one and 2 in one] for case in cases)
    assert {_apex_comes_first(np.array(stack)) for stack in stacks} == {expected}


def test_scar_by_segment_with_a_dark_core():
    labels, segment, depth_mm = heart(lambda segment: 10 + 0 * segment)
    image = scan_of(labels).voxels
    infarct = (labels == 1) & (segment == 11) & (depth_mm < 6)
    image[infarct] = 130
    core = infarct & (depth_mm < 2) & ~ndimage.binary_dilation(segment != 11, np.ones((1, 9, 9)))
    image[core] = 5
    found, scar = measure(scan_of(labels, image), labels, ALL)
    assert core.any() and scar[core].all()
    assert found.scar_g == pytest.approx(1.05 * infarct.sum() * 0.002, rel=0.1)
    assert found.segments[10].transmurality_percent == pytest.approx(60, abs=5)
    assert [s.number for s in found.segments if s.scar_percent > 5] == [11]


@pytest.mark.parametrize("rule", ScarRule)
def test_each_rule_finds_the_phantoms_scar(rule):
    phantom = make_phantom(2, Sequence.LGE)
    _, scar = measure(scan_of(None, phantom.image, phantom.spacing_mm), phantom.labels, ALL, rule)
    assert 2 * (scar & phantom.scar).sum() / (scar.sum() + phantom.scar.sum()) > 0.75


def test_what_cannot_be_computed_is_absent_with_its_reason():
    labels, _, _ = heart()
    no_rv, _ = measure(scan_of(labels), labels * (labels != 3), ALL[:2])
    assert no_rv.rv_volume_ml is None and no_rv.lv_volume_ml
    assert no_rv.absent == dict.fromkeys(("rv_volume_ml", "segments"), "the RV is not labelled")
    assert "three slices" in measure(scan_of(labels[:2]), labels[:2], ALL)[0].absent["segments"]
    assert "anterior" in measure(scan_of(labels, placed=False), labels, ALL)[0].absent["segments"]
    empty, scar = measure(scan_of(labels), labels * 0, ALL)
    assert (empty.lv_mass_g, empty.scar_percent, scar) == (None, None, None)
    assert empty.flags == ["no heart found"]


@pytest.mark.parametrize(
    ("damage", "flag"),
    [
        (lambda labels, segment: labels[:, :, 40:], "heart cut by the image's edge"),
        (lambda labels, segment: labels * ((segment != 11) | (labels != 1)), "open myocardial"),
        (lambda labels, segment: np.insert(labels, 4, 0, axis=0), "gap between slices"),
        (lambda labels, segment: labels[:, ::4, ::4], "LV volume outside the human range"),
    ],
)
def test_flags(damage, flag):
    labels = damage(*heart()[:2])
    assert flag in "; ".join(measure(scan_of(labels), labels, ALL)[0].flags)


def test_low_confidence_is_flagged():
    labels, _, _ = heart()
    assert measure(scan_of(labels), labels, ALL, confidence=0.6)[0].flags == ["low confidence"]


def test_the_measure_command(tmp_path, command):
    labels, _, _ = heart()
    files = (
        save(tmp_path / "a.nii", scan_of(labels).voxels.T, VIEW),
        save(tmp_path / "b.nii", labels.T, VIEW),
    )
    assert command("measure", *files)[0] == 2
    values = ("--values", "myo=1,lv=2,rv=3")
    _, output, _ = command("measure", *files, *values, "--json", "--out", tmp_path / "out")
    assert json.loads(output)["lv_volume_ml"] == pytest.approx((labels == 2).sum() * 0.002)
    made = {path.name for path in (tmp_path / "out").iterdir()}
    assert made == {"a_scar.nii.gz", "a_report.html", "measurements.csv"}
    assert "apical lateral" in command("measure", *files, *values)[1]


def test_acdc_volumes_are_voxel_counts_times_the_true_spacing():
    cases = find_cohort([real_data("acdc")], {}).cases
    assert len(cases) == 158
    for case in cases:
        scan, labels, _ = case.read()
        mask = nib.load(case.mask)
        _, rv, myo, lv = (
            np.bincount(np.ravel(mask.dataobj)) * mask.header["pixdim"][1:4].prod() / 1000
        )
        found, _ = measure(scan, labels, ALL)
        measured = (found.lv_volume_ml, found.rv_volume_ml, found.lv_mass_g)
        assert measured == pytest.approx((lv, rv, 1.05 * myo))


def test_the_default_scar_rule_against_emidecs_experts():
    dice, error, in_normal = [], [], []
    for case in find_cohort([real_data("emidec")], {}).cases:
        scan, labels, values = case.read()
        found, scar = measure(scan, labels, values.labelled)
        if (true := nifti.read_volume(case.mask).voxels > 2).any():
            dice.append(2 * (scar & true).sum() / (scar.sum() + true.sum()))
            error.append(abs(found.scar_percent - 100 * true.sum() / (labels == 1).sum()))
        else:
            in_normal.append(found.scar_percent)
    assert np.mean(dice) >= 0.7 and np.mean(error) <= 5 and np.mean(in_normal) <= 2
