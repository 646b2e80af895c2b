"""How well two sets of measurements of the same hearts agree."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from lgeseg.schemas.measures import Agreement

LEAST_PAIRS = 3


def agreement(predicted: Sequence[float], true: Sequence[float]) -> Agreement:
    """Bland and Altman's limits (Lancet 1986), and the ICC for absolute agreement of single
    measurements, with its interval (McGraw and Wong, Psychol Methods 1996: ICC(A,1)).
    """
    ours, theirs = np.asarray(predicted, float), np.asarray(true, float)
    n, differences = len(ours), ours - theirs
    bias, sd = differences.mean(), differences.std(ddof=1)
    found = Agreement(n=n, bias=bias, limits=(bias - 1.96 * sd, bias + 1.96 * sd))
    # The mean squares of a two-way analysis of variance, with two raters.
    hearts, raters, error = (ours + theirs).var(ddof=1) / 2, n * bias**2 / 2, sd**2 / 2
    if not hearts:
        return found
    found.icc = icc = float((hearts - error) / (hearts + error + 2 * (raters - error) / n))
    if icc < 1:
        a = 2 * icc / (n * (1 - icc))
        b = 1 + a * (n - 1)
        freedom = (a * raters + b * error) ** 2 / ((a * raters) ** 2 + (b * error) ** 2 / (n - 1))
        low, high = special.fdtri((n - 1, freedom), (freedom, n - 1), 0.975)
        rest = 2 * raters + (n - 2) * error
        ends = (
            float(n * (hearts - low * error) / (low * rest + n * hearts)),
            float(n * (high * hearts - error) / (rest + n * high * hearts)),
        )
        found.icc_interval = ends if np.isfinite(ends).all() else None
    return found
