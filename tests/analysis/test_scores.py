import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from medpy.metric import binary
from scipy import ndimage

from lgeseg.analysis.scores import average, score
from lgeseg.schemas.labels import STRUCTURES, Label

from support import blocks, save, stored_as

SPACINGS = st.tuples(st.floats(2, 12), st.floats(0.5, 2), st.floats(0.5, 2))
seeded = settings(derandomize=True, deadline=None, max_examples=25)


def blobs(seed):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).random((6, 20, 24)), 1.5)
    return np.digitize(smooth, np.quantile(smooth, (0.5, 0.7, 0.85))).astype(np.uint8)


@seeded
@given(st.integers(0, 1000), SPACINGS)
def test_scores_agree_with_medpy(seed, spacing):
    ours, theirs = blobs(seed), blobs(seed + 1)
    scores = score(ours, theirs, spacing, list(STRUCTURES))
    for name, labels in {"Myo": [1], "LV": [2], "RV": [3], "Epi": [1, 2]}.items():
        a, b = np.isin(ours, labels), np.isin(theirs, labels)
        for metric, oracle in {"hd": binary.hd, "hd95": binary.hd95, "asd": binary.assd}.items():
            assert scores[f"{metric}/{name}"] == pytest.approx(oracle(a, b, spacing))
        if name != "Epi":
            assert scores[f"dice/{name}"] == pytest.approx(binary.dc(a, b))
            assert scores[f"jaccard/{name}"] == pytest.approx(binary.jc(a, b))


@seeded
@given(st.integers(0, 1000), SPACINGS)
def test_invariants(seed, spacing):
    def shape_scores(a, b, mm=spacing):
        return {n: v for n, v in score(a, b, mm, list(STRUCTURES)).items() if "_" not in n}

    a, b = blobs(seed), blobs(seed + 1)
    scores = shape_scores(a, b)
    assert shape_scores(b, a) == pytest.approx(scores)
    assert shape_scores(np.pad(a, 3), np.pad(b, 3)) == pytest.approx(scores)
    assert shape_scores(a.T[::-1], b.T[::-1], spacing[::-1]) == pytest.approx(scores)
    assert shape_scores(a, b, tuple(2 * mm for mm in spacing))["hd/LV"] == 2 * scores["hd/LV"]
    assert scores["jaccard/LV"] <= scores["dice/LV"] and scores["hd95/LV"] <= scores["hd/LV"]
    assert (shape_scores(a, a)["dice/mean"], shape_scores(a, a)["hd/Epi"]) == (1, 0)


def test_a_missed_structure_counts_and_an_unlabelled_one_does_not():
    true = np.zeros((2, 3, 6), np.uint8)
    true[0, 0, :2] = (1, 2)
    predicted = np.where(true == 1, 1, 0).astype(np.uint8)
    predicted[1, 2, 5] = 3
    scores = score(predicted, true, (1, 1, 1), [Label.Myo, Label.LV])
    assert (scores["dice/LV"], scores["hd/LV"], scores["asd/LV"]) == (0, 7, 7)
    assert scores["dice/mean"] == 0.5 and "dice/RV" not in scores
    invented = score(predicted, true, (1, 1, 1), list(STRUCTURES))
    assert (invented["dice/RV"], invented["hd/RV"]) == (0, 7)
    assert average([scores, invented])["dice/mean"] == pytest.approx((1 / 2 + 1 / 3) / 2)


def test_evaluate_pairs_folders_and_names_lone_masks(tmp_path, command):
    stored_as(tmp_path / "ours/a_LGE_seg.nii.gz", blocks((200, 500, 0)), (1, 0, 2), (-1, 1, 1))
    for lone in ("ours/b_seg.nii.gz", "true/a_LGE_manual.nii.gz", "true/c_LGE_manual.nii.gz"):
        save(tmp_path / lone, blocks())
    status, output, errors = command("evaluate", tmp_path / "ours", tmp_path / "true", "--json")
    assert status == 0 and "b_seg" in errors and "c_LGE_manual" in errors
    assert json.loads(output)["mean"]["dice/mean"] == pytest.approx(2 / 3)


def test_evaluate_asks_what_small_values_mean(tmp_path, command):
    masks = save(tmp_path / "a.nii", blocks()), save(tmp_path / "b.nii", blocks((2, 3, 1)))
    status, _, errors = command("evaluate", *masks)
    assert status == 2 and "--values" in errors
    _, output, _ = command("evaluate", *masks, "--values", "acdc", "--json")
    assert json.loads(output)["mean"]["dice/mean"] == 1
