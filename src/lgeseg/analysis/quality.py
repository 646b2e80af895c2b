"""Signs that a result is wrong, which can be seen without the true mask."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lgeseg.imaging.volume import Volume
from lgeseg.schemas.labels import STRUCTURES, Label, Labels, Region
from lgeseg.schemas.measures import Measures

NO_HEART = "no heart found"
LOW_CONFIDENCE = "low confidence"
PHANTOM_MODEL = "the model has learnt only from phantoms"
LEAST_CONFIDENCE = 0.88
LEAST_SCAR_CONFIDENCE = 0.5
# Between the model's scar and the rule's, in points of the wall.
MOST_SCAR_GAP = 15
# In units of confidence. A flag on the scar says little about the ventricles.
_DOUBT_PER_FLAG = 0.05
_DOUBT_PER_SCAR_FLAG = 0.005
_DOUBT_PER_ROUGHNESS = 0.2
# Wide enough for a small heart in systole and for severe dilatation.
_HUMAN_RANGES = {
    "lv_volume_ml": ("LV volume", 15, 600),
    "rv_volume_ml": ("RV volume", 10, 500),
    "lv_mass_g": ("LV mass", 30, 400),
}
# The share of the cavity's outline that may touch something other than wall.
_MOST_OPEN = 0.1
# Air and lung, the gap in which no tissue lies, and fat, muscle and blood.
_HOUNSFIELD_BANDS = np.array([-1100, -650, -200, 200])


def mask_flags(labels: Labels, measures: Measures, confidence: float | None) -> list[str]:
    """`labels` holds structures only. Its slices may be cropped, with a margin."""
    if not labels.any():
        return [NO_HEART]
    checks = {
        "heart cut by the image's edge": labels[:, [0, -1]].any() or labels[..., [0, -1]].any(),
        "open myocardial ring at mid-cavity": _ring_is_open(labels),
        LOW_CONFIDENCE: confidence is not None and confidence < LEAST_CONFIDENCE,
        "scar not measured": measures.scar_g is None and None not in _left_ventricle(measures),
    }
    for key, (name, least, most) in _HUMAN_RANGES.items():
        value = getattr(measures, key)
        checks[f"{name} outside the human range"] = value is not None and not least <= value <= most
    return [flag for flag, raised in checks.items() if raised] + _gaps(labels)


def rv_roughness(labels: Labels, slice_mm: float) -> float | None:
    """How unevenly the RV's area changes along the stack. A model's confidence leaves the RV out,
    and one that loses its way there gives areas that jump.

    It is the sum of the areas' absolute second differences over that of the areas, at 5 mm slices.
    """
    areas = np.array([np.count_nonzero(one == Label.RV) for one in labels])
    if len(areas) < 3 or not areas.any():
        return None
    return float(np.abs(np.diff(areas, 2)).sum() / areas.sum() * (5 / slice_mm) ** 2)


def doubt(confidence: float | None, roughness: float | None, flags: Collection[str]) -> float:
    """For sorting: the larger, the sooner a person should look."""
    flagged = sum(_DOUBT_PER_SCAR_FLAG if "scar" in flag else _DOUBT_PER_FLAG for flag in flags)
    unsure = 0 if confidence is None else 1 - confidence
    return unsure + _DOUBT_PER_ROUGHNESS * (roughness or 0) + flagged


def image_flags(scan: Volume, labels: Labels) -> list[str]:
    image, flags = scan.voxels, []
    if scan.modality not in (None, "", "MR"):
        flags.append("the scan is a CT" if scan.modality == "CT" else "the scan is not an MRI")
    elif not scan.modality and _is_in_hounsfield_units(image):
        flags.append("the scan looks like a CT")
    span = _span(labels > 0)
    if blank := [index for index in span if image[index].min() == image[index].max()]:
        flags.append(f"nothing is imaged in {_named(blank)}")
    return flags


def scar_flags(
    labels: Labels, scar: Region, by_rule: Region | None, confidence: float | None
) -> list[str]:
    """For a model's scar. `by_rule` is what the default rule finds in the same wall."""
    flags = ["unsure scar"] if confidence is not None and confidence < LEAST_SCAR_CONFIDENCE else []
    if by_rule is not None:
        ours, rules = (100 * own.sum() / (labels == Label.Myo).sum() for own in (scar, by_rule))
        if abs(ours - rules) > MOST_SCAR_GAP:
            flags.append(f"scar is {ours:.0f}% by the model but {rules:.0f}% by the threshold rule")
    return flags


def _left_ventricle(measures: Measures) -> tuple[float | None, float | None]:
    return measures.lv_volume_ml, measures.lv_mass_g


def _ring_is_open(labels: Labels) -> bool:
    stack = [one for one in labels if Label.LV in one]
    for one in stack[len(stack) // 3 : len(stack) - len(stack) // 3]:
        cavity = one == Label.LV
        outline = one[ndimage.binary_dilation(cavity) & ~cavity]
        if outline.size and np.mean(outline != Label.Myo) > _MOST_OPEN:
            return bool(Label.Myo in labels)
    return False


def _gaps(labels: Labels) -> list[str]:
    skipping: dict[str, list[str]] = {}
    for structure in STRUCTURES:
        own = labels == structure
        if skipped := [index for index in _span(own) if not own[index].any()]:
            skipping.setdefault(_named(skipped), []).append(structure.name)
    return [f"gap between slices: no {' or '.join(s)} in {where}" for where, s in skipping.items()]


def _span(inside: Region) -> range:
    slices = np.flatnonzero(inside.any(axis=(1, 2)))
    return range(slices[0], slices[-1] + 1) if slices.size else range(0)


def _named(indices: list[int]) -> str:
    return f"slice{'s' * (len(indices) > 1)} {', '.join(str(index + 1) for index in indices)}"


def _is_in_hounsfield_units(image: NDArray[Any]) -> bool:
    """A NIfTI file names no modality. Some CTs are stored unsigned, with 1024 added."""
    sample = image[:, ::7, ::7]
    for offset in (0, 1024):
        air, gap, tissue = np.histogram(sample, _HOUNSFIELD_BANDS + offset)[0] / sample.size
        if min(air, tissue) > 0.1 and air + tissue > 0.6 and gap < 0.25 * tissue:
            return True
    return False
