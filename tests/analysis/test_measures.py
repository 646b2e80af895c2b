import itertools
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from lgeseg.analysis.measures import measure
from lgeseg.analysis.orientation import apex_comes_first, widening
from lgeseg.analysis.quality import doubt
from lgeseg.analysis.scores import bounding_box
from lgeseg.cohorts.cohort import find_cohort
from lgeseg.cohorts.phantom import make_phantom
from lgeseg.imaging import nifti
from lgeseg.imaging.volume import Volume
from lgeseg.schemas.labels import STRUCTURES, Label, region
from lgeseg.schemas.measures import ScarRule, ScarSource
from lgeseg.schemas.sequence import Sequence

from support import real_data, stored_as

ALL = list(STRUCTURES)
PIXEL_MM, SLICE_MM = 0.5, 8.0
CAVITY_MM = np.linspace(28, 12, 9)
# Seen from the apex: columns run to the patient's left, rows backwards, and slices to the apex.
_AXES = np.array([[-0.7, -0.7, 0], [0.25, -0.25, -0.93], [-0.66, 0.66, -0.36]]).T
VIEW = nib.affines.from_matvec(
    _AXES / np.linalg.norm(_AXES, axis=0) * (PIXEL_MM, PIXEL_MM, SLICE_MM)
)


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
    assert (found.scar_percent, scar.any(), found.flags) == (0, False, [])
    assert list(found.absent) == ["mvo_g"]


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
    labels[:, 0, 0] = 1
    assert widening(labels) > 0 > widening(labels[::-1])


def test_no_real_heart_turns_over_when_its_end_slices_are_missing():
    cases = [c for c in find_cohort([real_data("mscmrseg")], {}).cases if c.sequence == "LGE"]
    assert len(cases) == 25
    for case in cases:
        scan, labels, _ = case.read()
        labels = labels[bounding_box(labels > 0)]
        for apical, basal in itertools.product(range(6), range(3)):
            assert apex_comes_first(labels[apical : len(labels) - basal], scan)
        shortest = labels[5:-2]
        assert measure(replace(scan, voxels=shortest), shortest, ALL, geometry_only=True)[
            0
        ].segments


def test_the_header_finds_the_apex_of_a_heart_that_does_not_narrow():
    tube = np.repeat(heart()[0][4:5], 9, axis=0)
    assert not apex_comes_first(tube, scan_of(tube))


def test_a_header_that_the_shape_contradicts_gives_no_segments():
    labels, _, _ = heart()
    labels[5:][labels[5:] == Label.RV] = 0
    assert (
        "opposite ends" in measure(scan_of(labels[::-1]), labels[::-1], ALL)[0].absent["segments"]
    )


def test_an_orientation_that_was_reset_gives_no_segments():
    labels, _, _ = heart()
    reset = np.diag([-PIXEL_MM, -PIXEL_MM, SLICE_MM, 1])[:, [2, 1, 0, 3]]
    found, _ = measure(replace(scan_of(labels), affine=reset), labels, ALL)
    assert found.segments is None and "anterior" in found.absent["segments"]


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


@pytest.mark.parametrize("rule", ScarRule)
def test_oblong_pixels_give_the_scar_that_square_ones_do(rule):
    phantom = make_phantom(2, Sequence.LGE)
    square, _ = measure(scan_of(None, phantom.image, phantom.spacing_mm), phantom.labels, ALL, rule)
    image, labels = (one.repeat(2, axis=2) for one in (phantom.image, phantom.labels))
    spacing_mm = tuple(np.divide(phantom.spacing_mm, (1, 1, 2)))
    oblong, _ = measure(scan_of(None, image, spacing_mm), labels, ALL, rule)
    assert oblong.scar_g == pytest.approx(square.scar_g, rel=0.05)


def test_what_cannot_be_computed_is_absent_with_its_reason():
    labels, _, _ = heart()
    no_rv, _ = measure(scan_of(labels), labels * (labels != 3), ALL[:2])
    assert no_rv.rv_volume_ml is None and no_rv.lv_volume_ml
    assert no_rv.absent["rv_volume_ml"] == no_rv.absent["segments"] == "the RV is not labelled"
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


def test_dark_blood_is_not_read_as_no_scar():
    labels, segment, _ = heart()
    image = np.where((labels == 1) & (segment == 11), 130, np.array([0, 10, 3, 3])[labels])
    found, _ = measure(scan_of(labels, image), labels, ALL)
    assert found.scar_g is None and "nsd" in found.absent["scar_g"]
    assert found.flags == ["scar not measured"]
    assert measure(scan_of(labels, image), labels, ALL, ScarRule.NSD)[0].scar_percent > 4


def test_healthy_wall_under_a_bright_rim_is_not_no_reflow():
    labels, segment, depth_mm = heart(lambda segment: 10 + 0 * segment)
    image = scan_of(labels).voxels
    bright = (labels == 1) & ((segment == 11) | (depth_mm > 9))
    image[bright] = 130
    for rule in ScarRule:
        assert not measure(scan_of(labels, image), labels, ALL, rule)[1][
            ~bright & (segment == 8)
        ].any()


def test_the_grey_zone_and_the_choice_of_n():
    labels, segment, _ = heart()
    wall = labels == 1
    image = scan_of(labels).voxels + np.random.default_rng(0).normal(0, 1, labels.shape)
    image[wall & (segment == 11)], image[wall & (segment == 12)] = 110, 50
    grams = 1.05 * 0.002 * (wall & (segment == 11)).sum()
    found, _ = measure(scan_of(labels, image), labels, ALL, ScarRule.FWHM)
    assert (found.scar_g, found.grey_zone_g) == pytest.approx((grams, grams), rel=0.02)
    for sd, expected in ((6, 2 * grams), (60, grams)):
        remote = wall & (segment == 8)
        found, _ = measure(scan_of(labels, image), labels, ALL, ScarRule.NSD, sd=sd, remote=remote)
        assert found.scar_g == pytest.approx(expected, rel=0.02)


def test_labelled_mvo_counts_in_scar_and_in_transmurality():
    labels, segment, depth_mm = heart()
    scan, infarct = scan_of(labels), (labels == 1) & (segment == 11)
    labels[infarct] = np.where(depth_mm < 5, Label.MVO, Label.Scar)[infarct]
    found, _ = measure(scan, labels, list(Label))
    assert found.scar_g == pytest.approx(1.05 * 0.002 * infarct.sum()) and found.mvo_g > 0
    assert found.segments[10].transmurality_percent > 97 and found.scar_source == "mask"


def test_a_models_scar_is_flagged_if_unsure_or_far_from_the_rules():
    labels, segment, _ = heart()
    scan = scan_of(labels)
    labels[(labels == 1) & (segment < 7)] = Label.Scar
    found, _ = measure(scan, labels, list(Label), labelled_by=ScarSource.MODEL, scar_confidence=0.3)
    assert found.flags[0] == "unsure scar" and "0% by the threshold rule" in found.flags[1]


@pytest.mark.parametrize("offset", [0, 1024])
def test_a_ct_is_flagged(offset):
    labels, _, depth_mm = heart()
    image = np.where(depth_mm < 40, np.array([-80, 90, 180, 150])[labels], -950) + offset
    assert measure(scan_of(labels, image), labels, ALL)[0].flags == ["the scan looks like a CT"]
    assert measure(replace(scan_of(labels), modality="CT"), labels, ALL)[0].flags == [
        "the scan is a CT"
    ]


def test_an_rv_whose_area_jumps_is_the_more_doubtful():
    smooth = heart()[0]
    jumping = smooth.copy()
    jumping[4, :140][jumping[4, :140] == Label.RV] = 0
    rough = [measure(scan_of(one), one, ALL)[0].rv_roughness for one in (smooth, jumping)]
    assert doubt(0.9, rough[0], ["unsure scar"]) < doubt(0.91, rough[1], [])


def test_a_blank_slice_is_named():
    labels, _, _ = heart()
    labels[4] = 0
    assert "nothing is imaged in slice 5" in measure(scan_of(labels), labels, ALL)[0].flags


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
        assert not any("CT" in flag for flag in found.flags)
        measured = (found.lv_volume_ml, found.rv_volume_ml, found.lv_mass_g)
        assert measured == pytest.approx((lv, rv, 1.05 * myo))


def test_the_default_scar_rule_against_emidecs_experts():
    dice, error, in_normal = [], [], []
    for case in find_cohort([real_data("emidec")], {}).cases:
        scan, labels, values = case.read()
        found, scar = measure(scan, labels, values.labelled, ScarRule.ANCHORED)
        if (true := region(labels, Label.Scar)).any():
            dice.append(2 * (scar & true).sum() / (scar.sum() + true.sum()))
            error.append(
                abs(found.scar_percent - 100 * true.sum() / region(labels, Label.Myo).sum())
            )
        else:
            in_normal.append(found.scar_percent)
    assert np.mean(dice) >= 0.7 and np.mean(error) <= 5 and np.mean(in_normal) <= 2
