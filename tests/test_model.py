"""The exported model, through `Segmenter` and `lgeseg predict`."""

import csv
import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tensorflow as tf

from lgeseg import Segmenter
from lgeseg.analysis.scores import score
from lgeseg.imaging.phantom import make_phantom
from lgeseg.models.inference import segment
from lgeseg.models.locate import find_heart
from lgeseg.models.window import cut
from lgeseg.schemas.anatomy import Sequence, Structure
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.model_card import CARD_PATH
from lgeseg.schemas.recipe import Inference, Network, Recipe

from support import noise, save

PHANTOM = make_phantom(1, Sequence.LGE)
CHANGES = {
    "turned": lambda v: np.rot90(v, 1, (1, 2)),
    "mirrored": lambda v: v[:, :, ::-1],
    "base first": lambda v: v[::-1],
    "off centre": lambda v: np.pad(v, ((0, 0), (0, 130), (90, 0))),
    "cropped": lambda v: v[:, 50:165, 50:175],
}


def dice(segmenter, image, labels, spacing=PHANTOM.spacing_mm):
    found = segmenter.segment(image, spacing).labels
    return score(found, labels, spacing, list(Structure))["dice/mean"]


@pytest.mark.parametrize("change", CHANGES)
def test_where_the_heart_lies_does_not_matter(change, segmenter):
    upright = dice(segmenter, PHANTOM.image, PHANTOM.labels)
    changed = dice(segmenter, CHANGES[change](PHANTOM.image), CHANGES[change](PHANTOM.labels))
    assert upright > 0.85 and changed == pytest.approx(upright, abs=0.03)


def test_oblong_pixels_and_a_single_slice(segmenter):
    assert dice(segmenter, PHANTOM.image[:, ::2], PHANTOM.labels[:, ::2], (6, 2.2, 1.1)) > 0.8
    assert dice(segmenter, PHANTOM.image[8:9], PHANTOM.labels[8:9]) > 0.8


def oracle(image):
    """Takes whatever is bright for myocardium."""
    return tf.concat([9 - 18 * image, 18 * image - 9, image - 9, image - 9], -1)


def outline(bright, **inference):
    recipe = Recipe(network=Network(standardise_input=False), inference=Inference(**inference))
    image = tf.constant(bright, tf.float32)
    return segment([oracle], image, 8.0, tf.shape(image)[1:], recipe).labels.numpy() > 0


def vast_heart():
    rows, columns = np.ogrid[:400, :400]
    return np.stack([np.hypot((rows - 120) / 85, (columns - 270) / 105) < 1] * 4)  # 210 x 260 mm


def test_the_window_never_cuts_a_vast_heart():
    heart = vast_heart()
    image = tf.constant(heart, tf.float32)
    window = find_heart(oracle, image, Recipe(network=Network(standardise_input=False)))
    assert float(tf.reduce_sum(cut(image, window)[0])) == pytest.approx(heart[0].sum(), rel=1e-3)


@pytest.mark.parametrize("view", [{}, {"zoom": 1, "mirror": False}, {"zoom": 0.7}])
def test_each_view_outlines_all_of_a_vast_heart_in_its_place(view):
    heart = vast_heart()
    heart[:, :101, :251] = False  # so that it differs from its mirror image
    assert (outline(heart, **view) != heart).sum() < 0.005 * heart.sum()


def test_a_look_alike_beside_the_heart_does_not_draw_the_window_off_it():
    rows, columns = np.ogrid[:300, :300]
    heart = np.stack([np.hypot(rows - 100, columns - 150) < 24] * 8)
    stomach = np.stack([np.hypot(rows - 175, columns - 150) < 30] * 8)
    stomach[4:] = False
    assert (outline(heart | stomach) != heart).sum() < 0.03 * heart.sum()


@pytest.mark.parametrize("fooled", ["from afar", "close up"])
def test_a_kidney_that_fools_one_view_is_not_taken_for_the_heart(fooled):
    rows, columns = np.ogrid[:320, :320]
    heart, kidney = np.hypot(rows - 90, columns - 90) < 24, np.hypot(rows - 230, columns - 230) < 27

    def network(image):
        is_close = tf.shape(image)[1] < 320
        grey_of_kidney = tf.where(is_close == (fooled == "close up"), 1.0, 0.52)
        return oracle(tf.where(image > 1.5, grey_of_kidney, image))

    image = tf.constant(np.stack([heart + 2 * kidney] * 4), tf.float32)
    window = find_heart(network, image, Recipe(network=Network(standardise_input=False)))
    assert window.centre.numpy() == pytest.approx([90, 90], abs=2)


def test_no_heart_gives_an_empty_mask(segmenter):
    image = np.random.default_rng(0).random((8, 200, 200))
    assert not segmenter.segment(image, (8, 1.2, 1.2)).labels.any()


def test_bad_arrays_are_refused(segmenter):
    with pytest.raises(InputError, match="slices, rows, columns"):
        segmenter.segment(PHANTOM.image[0], PHANTOM.spacing_mm)
    with pytest.raises(InputError, match="its spacing is"):
        segmenter.segment(PHANTOM.image, (6, 0, 1))


def test_a_model_from_a_later_release_asks_for_an_upgrade(model, tmp_path):
    card = shutil.copytree(model, tmp_path / "1") / CARD_PATH
    card.write_text(json.dumps({"format_version": 2}))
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


@pytest.mark.parametrize("blocked", ["a", "b"])
def test_predict_fails_if_any_scan_cannot_be_saved(blocked, model, tmp_path, command):
    scans = [save(tmp_path / f"{name}.nii", np.tile(noise(), (9, 9, 1))) for name in "ab"]
    (tmp_path / "out" / f"{blocked}_report.html").mkdir(parents=True)
    status, _, errors = command("predict", *scans, "--model", model, "--out", tmp_path / "out")
    assert status != 0 and f"{blocked}_report.html" in errors


@pytest.mark.parametrize(
    ("names", "cause"),
    [(("a/x.nii", "b/x.nii.gz"), "same mask file"), (("x.nii", "x_seg.nii.gz"), "overwrite")],
)
def test_predict_overwrites_no_input_and_no_other_mask(names, cause, model, tmp_path, command):
    scans = [save(tmp_path / name, noise()) for name in names]
    status, _, errors = command("predict", *scans, "--model", model, "--out", tmp_path)
    assert status == 2 and cause in errors
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(scans)
