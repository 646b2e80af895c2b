"""From a scan and its labels to volumes, mass, scar, segments and quality flags."""

import math
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from lgeseg.analysis import quality
from lgeseg.analysis.orientation import Unplaceable
from lgeseg.analysis.scar import Unmeasurable, find_scar
from lgeseg.analysis.scores import bounding_box, sizes
from lgeseg.analysis.segments import measure_segments
from lgeseg.imaging.volume import Spacing, Volume
from lgeseg.schemas.labels import STRUCTURES, Label, Labels, Region, limited_to, region
from lgeseg.schemas.measures import (
    DEFAULT_SD,
    MUSCLE_G_PER_ML,
    SIZES,
    Measures,
    ScarRule,
    ScarSource,
)

_MARGIN_PX = 4


def measure(
    scan: Volume,
    labels: Labels,
    labelled: Collection[Label],
    rule: ScarRule | None = None,
    confidence: float | None = None,
    *,
    sd: float = DEFAULT_SD,
    remote: Region | None = None,
    labelled_by: ScarSource = ScarSource.MASK,
    scar_confidence: float | None = None,
    geometry_only: bool = False,
) -> tuple[Measures, Region | None]:
    """The measures, and the scar mask if scar could be looked for.

    Args:
        rule: finds the scar. Without one, scar is taken from `labels` if it is `labelled`.
        confidence, scar_confidence: the model's, if one made the labels.
        sd, remote: the `nsd` rule's n, and the remote muscle that a person drew.
        geometry_only: `scan` has the right grid, but not the image.
    """
    if rule is None and Label.Scar not in labelled:
        rule = ScarRule.ANCHORED
    found = Measures(scar_source=ScarSource.RULE if rule else labelled_by, scar_rule=rule)
    if rule in (ScarRule.FWHM, ScarRule.NSD):
        found.remote_region = "darkest sector" if remote is None else "drawn"
        found.scar_sd = sd if rule is ScarRule.NSD else None
    elif remote is not None:
        found.notes.append("the remote region is not used, as only the nsd and fwhm rules have one")

    _, *in_plane = bounding_box(labels > 0)
    box = (
        slice(None),
        *(slice(max((s.start or 0) - _MARGIN_PX, 0), s.stop + _MARGIN_PX) for s in in_plane),
    )
    nested, image = limited_to(labels[box], labelled), scan.voxels[box]
    heart = limited_to(nested, STRUCTURES)
    missing = _set_sizes(found, heart, labelled, scan.spacing_mm)

    scar = None
    try:
        if without := missing.get(Label.Myo) or (rule and missing.get(Label.LV)):
            raise Unmeasurable(without)
        if rule and geometry_only:
            raise Unmeasurable("the rule needs the scan, which is not at hand")
        if rule:
            drawn = None if remote is None else remote[box]
            bright = find_scar(image, heart, scan.spacing_mm, rule, sd, drawn)
            scar = bright.scar
            if bright.grey_zone is not None:
                found.grey_zone_g = mass_g(bright.grey_zone, scan.spacing_mm)
        else:
            scar = region(nested, Label.Scar)
    except Unmeasurable as reason:
        found.absent |= dict.fromkeys(("scar_g", "scar_percent", "mvo_g"), str(reason))
    else:
        _set_scar(found, scar, nested, labelled, scan.spacing_mm)
    _set_segments(found, heart, scar, scan, missing)

    found.rv_roughness = quality.rv_roughness(heart, scan.spacing_mm[0])
    found.flags = quality.mask_flags(heart, found, confidence)
    if not geometry_only:
        found.flags += quality.image_flags(scan, heart)
    if scar is not None and found.scar_source is ScarSource.MODEL:
        by_rule = None
        if not geometry_only and Label.LV not in missing:
            with suppress(Unmeasurable):
                by_rule = find_scar(image, heart, scan.spacing_mm, ScarRule.ANCHORED).scar
        found.flags += quality.scar_flags(heart, scar, by_rule, scar_confidence)
    if scar is None:
        return found, None
    whole = np.zeros(labels.shape, bool)
    whole[box] = scar
    return found, whole


def mass_g(muscle: Region, spacing_mm: Spacing) -> float:
    return int(np.count_nonzero(muscle)) * math.prod(spacing_mm) / 1000 * MUSCLE_G_PER_ML


def _set_sizes(
    found: Measures, heart: Labels, labelled: Collection[Label], spacing_mm: Spacing
) -> dict[Label, str]:
    """Returns the structures that the mask lacks, each with the reason."""
    missing = {}
    for key, size in sizes(heart, spacing_mm).items():
        structure = SIZES[key]
        if structure not in labelled:
            missing[structure] = found.absent[key] = f"the {structure.name} is not labelled"
        elif not size:
            reason = f"the mask has no {structure.name}" if heart.any() else quality.NO_HEART
            missing[structure] = found.absent[key] = reason
        else:
            setattr(found, key, size)
    return missing


def _set_scar(
    found: Measures, scar: Region, nested: Labels, labelled: Collection[Label], spacing_mm: Spacing
) -> None:
    found.scar_g = mass_g(scar, spacing_mm)
    found.scar_percent = 100 * int(scar.sum()) / int(region(nested, Label.Myo).sum())
    if found.scar_rule:
        found.absent["mvo_g"] = "a threshold rule does not tell MVO from scar"
    elif Label.MVO in labelled:
        found.mvo_g = mass_g(region(nested, Label.MVO), spacing_mm)
    else:
        found.absent["mvo_g"] = "MVO is not labelled"


def _set_segments(
    found: Measures, heart: Labels, scar: Region | None, scan: Volume, missing: dict[Label, str]
) -> None:
    try:
        if lacking := next((missing[s] for s in STRUCTURES if s in missing), None):
            raise Unplaceable(lacking)
        counted = np.zeros(heart.shape, bool) if scar is None else scar
        found.segments = measure_segments(heart, counted, scan)
    except Unplaceable as reason:
        found.absent["segments"] = str(reason)
    if scar is None:
        for segment in found.segments or ():
            segment.scar_percent = segment.transmurality_percent = None
