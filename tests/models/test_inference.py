"""Finding and outlining the heart: with a trained model, and with oracles for networks."""

import numpy as np
import pytest
import tensorflow as tf

from lgeseg.analysis.scores import score
from lgeseg.cohorts.phantom import make_phantom
from lgeseg.models.inference.findings import with_findings
from lgeseg.models.inference.localisation import find_heart
from lgeseg.models.inference.segmentation import segment
from lgeseg.models.inference.window import cut
from lgeseg.models.preprocessing import prepare_image
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import STRUCTURES, Label
from lgeseg.schemas.recipe import Inference, Network, Recipe
from lgeseg.schemas.sequence import Sequence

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
    return score(found, labels, spacing, list(STRUCTURES))["dice/mean"]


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


@pytest.mark.parametrize("gap_is_blank", [True, False])
def test_a_small_apex_is_believed_only_beyond_a_blank_slice(gap_is_blank):
    image = np.zeros((8, 96, 96))
    image[0, 44:52, 44:52] = image[2:, 24:72, 24:72] = 1
    image[1, 0, 0] = 0 if gap_is_blank else 0.1
    found = outline(image, slice_smoothing_mm=0)
    assert found[2:].any(axis=(1, 2)).all() and found[0].any() == gap_is_blank


@pytest.mark.parametrize("blank", [[4], [2, 3]])
def test_a_blank_slice_loses_no_other(blank, segmenter):
    image = PHANTOM.image.copy()
    image[blank] = 0
    found = segmenter.segment(image, PHANTOM.spacing_mm).labels
    sound = [index for index in range(1, len(image)) if index not in blank]
    assert all(1 in found[index] and 2 in found[index] for index in sound)


def test_scar_is_found_in_an_infarct_and_not_in_a_normal_heart(segmenter):
    infarcted, normal = (make_phantom(patient, Sequence.LGE) for patient in (2, 7))
    found = segmenter.segment(infarcted.image, infarcted.spacing_mm)
    scores = score(found.nested, infarcted.nested, infarcted.spacing_mm, list(Label))
    assert scores["dice/Scar"] > 0.6 and np.all(found.labels[found.scar] == Label.Myo)
    assert found.labels.max() == Label.RV and 0.6 < found.scar_confidence <= 1
    assert not segmenter.segment(normal.image, normal.spacing_mm).scar.any()


@pytest.mark.parametrize(("scar_px", "mvo_px", "expected"), [(1, 1, 1), (8, 0, 4), (8, 5, 5)])
def test_specks_are_no_finding(scar_px, mvo_px, expected):
    votes = np.zeros((2, 20, 20, 6), np.float32)
    votes[..., 1] = 1
    votes[:, :scar_px, :scar_px, 4] = votes[:, 15::2, ::2, 4][0] = 0.9
    votes[:, :mvo_px, :mvo_px, 5] = 0.8
    labels, _ = with_findings(
        tf.ones((2, 20, 20), tf.int32), tf.constant(np.moveaxis(votes, -1, 0))
    )
    assert labels.numpy().max() == expected


def test_phase_sensitive_and_magnitude_images_look_alike_to_the_network():
    real = PHANTOM.image + 2048
    real[:, :15], real[:, -15:] = 0, 0  # padding
    magnitude = np.maximum(real - 2048, 0)
    settings, spacing = Recipe().preprocessing, tf.constant(PHANTOM.spacing_mm)
    a, b = (prepare_image(tf.constant(image), spacing, settings) for image in (real, magnitude))
    assert np.abs(a - b).mean() < 0.1
