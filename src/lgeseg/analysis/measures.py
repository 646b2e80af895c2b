"""From a scan and its labels to volumes, mass, scar, segments and quality flags."""

import math
from collections.abc import Collection

import numpy as np

from lgeseg.analysis.quality import NO_HEART, quality_flags
from lgeseg.analysis.scar import find_scar
from lgeseg.analysis.scores import bounding_box, sizes
from lgeseg.analysis.segments import Unplaceable, measure_segments
from lgeseg.imaging.volume import Volume
from lgeseg.schemas.labels import STRUCTURES, Label, Labels, Region, limited_to
from lgeseg.schemas.measures import MUSCLE_G_PER_ML, SIZES, Measures, ScarRule

_MARGIN_PX = 4


def measure(
    scan: Volume,
    labels: Labels,
    labelled: Collection[Label],
    rule: ScarRule = ScarRule.ANCHORED,
    confidence: float | None = None,
) -> tuple[Measures, Region | None]:
    """The measures, and the scar mask if scar could be looked for."""
    found, labels = Measures(scar_rule=rule), limited_to(labels, STRUCTURES)
    slices, *in_plane = bounding_box(labels > 0)
    box = (
        slices,
        *(slice(max((s.start or 0) - _MARGIN_PX, 0), s.stop + _MARGIN_PX) for s in in_plane),
    )
    heart = labels[box]

    missing = {}
    for key, size in sizes(heart, scan.spacing_mm).items():
        structure = SIZES[key]
        if structure not in labelled:
            missing[structure] = found.absent[key] = f"the {structure.name} is not labelled"
        elif not size:
            reason = f"the mask has no {structure.name}" if heart.any() else NO_HEART
            missing[structure] = found.absent[key] = reason
        else:
            setattr(found, key, size)

    scar = None
    if without := missing.get(Label.Myo) or missing.get(Label.LV):
        found.absent |= dict.fromkeys(("scar_g", "scar_percent", "segments"), without)
    else:
        scar = np.zeros(labels.shape, bool)
        scar[box] = find_scar(scan.voxels[box], heart, scan.spacing_mm, rule)
        scar_voxels = int(scar[box].sum())
        found.scar_g = scar_voxels * math.prod(scan.spacing_mm) / 1000 * MUSCLE_G_PER_ML
        found.scar_percent = 100 * scar_voxels / int((heart == Label.Myo).sum())
        try:
            if Label.RV in missing:
                raise Unplaceable(missing[Label.RV])
            affine = scan.affine if scan.placed else None
            found.segments = measure_segments(heart, scar[box], scan.spacing_mm, affine)
        except Unplaceable as reason:
            found.absent["segments"] = str(reason)
    found.flags = quality_flags(heart, found, confidence)
    return found, scar
