import numpy as np
import pytest

from lgeseg.analysis.agreement import agreement


def test_limits_and_icc_by_hand():
    found = agreement([2, 5, 6, 11], [1, 2, 5, 8])
    # The differences are 1, 3, 1, 3. The mean squares of hearts, raters and error follow.
    hearts, raters, error = 70 / 3, 8, 2 / 3
    assert found.bias == 2 and found.limits[1] == pytest.approx(2 + 1.96 * (4 / 3) ** 0.5)
    assert found.icc == pytest.approx((hearts - error) / (hearts + error + (raters - error) / 2))


def test_the_interval_holds_the_true_icc_about_95_times_in_100():
    random, held = np.random.default_rng(0), []
    for _ in range(1000):
        hearts = random.normal(100, 20, 25)
        low, high = agreement(*(hearts + random.normal(0, 10, (2, 25)))).icc_interval
        held.append(low <= 400 / 500 <= high)
    assert np.mean(held) == pytest.approx(0.95, abs=0.02)


def test_hearts_that_all_measure_the_same_have_no_icc():
    assert agreement([0, 0, 0], [0, 0, 0]).icc is None
