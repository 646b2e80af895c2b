import cv2
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from lgeseg.cohorts.phantom import make_phantom
from lgeseg.models.clahe import clahe
from lgeseg.models.inference.connected_components import keep_largest, largest_component
from lgeseg.models.preprocessing import prepare_image, prepare_labels
from lgeseg.schemas.labels import Label, region
from lgeseg.schemas.recipe import Preprocessing
from lgeseg.schemas.sequence import Sequence

seeded = settings(derandomize=True, deadline=None, max_examples=100)


@seeded
@given(
    seed=st.integers(0, 10**6),
    size=st.tuples(st.integers(12, 200), st.integers(12, 200)),
    tiles=st.tuples(st.integers(1, 8), st.integers(1, 8)),
    clip=st.floats(0.5, 40),
    gamma=st.floats(0.1, 12),
)
def test_clahe_agrees_with_opencv_to_one_grey_level(seed, size, tiles, clip, gamma):
    grey = (np.random.default_rng(seed).random((2, *size)) ** gamma * 256).astype(np.uint8)
    expected = [cv2.createCLAHE(clip, tiles[::-1]).apply(one) for one in grey]
    ours = clahe(tf.constant(grey, tf.int32), tf.constant(tiles), clip)
    assert np.abs(ours.numpy() - expected).max() <= 1


@seeded
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(2, 4))
def test_the_largest_pieces_are_scipys(seed, slices, classes):
    labels = np.random.default_rng(seed).integers(0, classes, (slices, 15, 17), np.int32)
    kept = keep_largest(tf.constant(labels), 4).numpy()
    assert ((kept == labels) | (kept == 0)).all()
    for label in range(1, classes):
        pieces, _ = ndimage.label(labels == label)
        sizes = np.bincount(pieces.ravel())
        ours = np.unique(pieces[kept == label])
        assert sizes[ours].sum() == (kept == label).sum() and sizes[ours].max() == sizes[1:].max()
        assert largest_component(tf.constant(labels == label)).numpy().sum() == sizes[1:].max()


def test_a_piece_is_kept_only_in_line_with_the_largest_and_beyond_its_slices():
    labels = np.zeros((8, 20, 20), np.int32)
    labels[:4, 2:8, 2:8] = labels[5:, 4:6, 4:6] = 1
    labels[:4, 3:7, 3:7] = 0
    expected = labels.copy()
    labels[1:3, 12:18, 12:18] = labels[5:, 12:17, 2:7] = 1
    np.testing.assert_equal(keep_largest(tf.constant(labels), 4).numpy(), expected)


def prepared(image, spacing=(6, 1.1, 1.1)):
    return prepare_image(tf.constant(image), tf.constant(spacing), Preprocessing()).numpy()


def test_a_prepared_volume_has_square_pixels_and_is_standardised():
    image = prepared(make_phantom(1, Sequence.LGE).image[:, :100], (6, 2.5, 1.25))
    assert image.shape == (12, 200, 218)
    assert (image.mean(), image.std()) == pytest.approx((0, 1), abs=1e-3)


@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (1e9, 0), (1, -5000), (1, 30000)])
def test_the_intensity_range_does_not_matter(gain, offset):
    image = make_phantom(1, Sequence.LGE).image
    assert np.abs(prepared(image * gain + offset) - prepared(image)).mean() < 0.005


def test_hot_pixels_do_not_matter():
    image = make_phantom(1, Sequence.LGE).image
    hot = image.copy()
    hot[::2, 5, 5] = 1e7
    assert np.abs(prepared(hot) - prepared(image)).mean() < 0.02


def test_shares_keep_each_structures_area():
    phantom = make_phantom(1, Sequence.LGE)
    shares = prepare_labels(phantom.nested, tf.constant(phantom.spacing_mm), Preprocessing())
    expected_mm2 = [region(phantom.nested, label).sum() * 1.1**2 for label in Label]
    assert shares.numpy().sum((0, 1, 2)) / 255 * 1.25**2 == pytest.approx(expected_mm2, rel=0.01)
