"""Signs that a mask is wrong, which can be seen without the true mask."""

import numpy as np
from scipy import ndimage

from lgeseg.schemas.labels import STRUCTURES, Label, Labels, Region
from lgeseg.schemas.measures import Measures

NO_HEART = "no heart found"
LEAST_CONFIDENCE = 0.88
# Wide enough for a small heart in systole and for severe dilatation.
_HUMAN_RANGES = {
    "lv_volume_ml": ("LV volume", 15, 600),
    "rv_volume_ml": ("RV volume", 10, 500),
    "lv_mass_g": ("LV mass", 30, 400),
}
# The share of the cavity's outline that may touch something other than wall.
_MOST_OPEN = 0.1


def quality_flags(labels: Labels, measures: Measures, confidence: float | None) -> list[str]:
    """`labels` may be cropped, with a margin. `confidence` is the model's, if one made them."""
    if not labels.any():
        return [NO_HEART]
    checks = {
        "heart cut by the image's edge": labels[:, [0, -1]].any() or labels[..., [0, -1]].any(),
        "open myocardial ring at mid-cavity": _ring_is_open(labels),
        "gap between slices": any(_has_gap(labels == structure) for structure in STRUCTURES),
        "low confidence": confidence is not None and confidence < LEAST_CONFIDENCE,
    }
    for key, (name, least, most) in _HUMAN_RANGES.items():
        value = getattr(measures, key)
        checks[f"{name} outside the human range"] = value is not None and not least <= value <= most
    return [flag for flag, raised in checks.items() if raised]


def _ring_is_open(labels: Labels) -> bool:
    stack = [one for one in labels if Label.LV in one]
    for one in stack[len(stack) // 3 : len(stack) - len(stack) // 3]:
        cavity = one == Label.LV
        outline = one[ndimage.binary_dilation(cavity) & ~cavity]
        if outline.size and np.mean(outline != Label.Myo) > _MOST_OPEN:
            return bool(Label.Myo in labels)
    return False


def _has_gap(region: Region) -> bool:
    return bool((np.diff(np.flatnonzero(region.any(axis=(1, 2)))) > 1).any())
