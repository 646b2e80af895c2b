"""Overlap and surface distances between two label volumes, in 3D and in millimetres."""

import math
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from lgeseg.imaging.volume import Spacing
from lgeseg.schemas.evaluation import MEAN_DICE, Scores
from lgeseg.schemas.labels import FINDINGS, STRUCTURES, Label, Labels, Region, region
from lgeseg.schemas.measures import MUSCLE_G_PER_ML, SIZES

EPICARDIUM = "Epi"
REGIONS = (*(structure.name for structure in STRUCTURES), EPICARDIUM)
OVERLAPS = ("dice", "jaccard")
DISTANCES = ("hd", "hd95", "asd")
HEADINGS = {"dice": "Dice", "jaccard": "Jaccard", "hd": "HD mm", "hd95": "HD95 mm", "asd": "ASD mm"}
FINDING_HEADINGS = {
    "dice": "Dice, all hearts",
    "dice_affected": "Dice, affected hearts",
    "burden_error": "Burden error, points",
    "diagnosis": "Diagnosis right",
}
NAMES = (
    MEAN_DICE,
    *(f"{metric}/{structure.name}" for metric in OVERLAPS for structure in STRUCTURES),
    *(f"{metric}/{name}" for metric in DISTANCES for name in REGIONS),
    *(f"{metric}/{finding.name}" for metric in FINDING_HEADINGS for finding in FINDINGS),
    *(f"{size}/{mask}" for size in SIZES for mask in ("predicted", "true")),
)


def score(
    predicted: Labels, true: Labels, spacing_mm: Spacing, labelled: Collection[Label]
) -> Scores:
    """Scores named `metric/region`, and sizes, for the labels that are `labelled`.

    The epicardium, LV and Myo together, has distances only. A structure that is in just one of the
    volumes scores no overlap, and the volume's diagonal as its distance. One in neither is not
    scored, so two empty volumes have no scores at all.
    """
    if predicted.shape != true.shape:
        raise ValueError(f"predicted has shape {predicted.shape}, but true has {true.shape}")
    diagonal_mm = float(np.linalg.norm(np.multiply(true.shape, spacing_mm)))
    box = bounding_box((predicted | true) > 0)
    predicted, true = predicted[box], true[box]

    pairs = {label: (region(predicted, label), region(true, label)) for label in labelled}
    regions = {s.name: pairs[s] for s in STRUCTURES if s in pairs and np.any(pairs[s])}
    if not regions:
        return {}
    scores: Scores = {}
    for name, (ours, theirs) in regions.items():
        dice = scores[f"dice/{name}"] = _dice(ours, theirs)
        scores[f"jaccard/{name}"] = dice / (2 - dice)
    scores[MEAN_DICE] = fmean(scores[f"dice/{name}"] for name in regions)
    if wall_voxels := int(np.count_nonzero(region(true, Label.Myo))):
        for finding in (finding for finding in FINDINGS if finding in pairs):
            own = _finding_scores(*pairs[finding], wall_voxels)
            scores |= {f"{metric}/{finding.name}": value for metric, value in own.items()}

    for mask, labels in (("predicted", predicted), ("true", true)):
        own = sizes(labels, spacing_mm)
        scores |= {f"{size}/{mask}": own[size] for size in SIZES if SIZES[size] in labelled}

    if "Myo" in regions and "LV" in regions:
        myo, lv = regions["Myo"], regions["LV"]
        regions[EPICARDIUM] = (myo[0] | lv[0], myo[1] | lv[1])

    def distances(ours: Region, theirs: Region) -> NDArray[np.float64]:
        if ours.any() and theirs.any():
            return _surface_distances(ours, theirs, spacing_mm)
        return np.array([diagonal_mm])

    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda pair: distances(*pair), regions.values())
    for name, distances_mm in zip(regions, found, strict=True):
        scores[f"hd/{name}"] = float(distances_mm.max())
        scores[f"hd95/{name}"] = float(np.percentile(distances_mm, 95))
        scores[f"asd/{name}"] = float(distances_mm.mean())
    return scores


def _dice(a: Region, b: Region) -> float:
    total = int(np.count_nonzero(a) + np.count_nonzero(b))
    return 2 * int(np.count_nonzero(a & b)) / total if total else 1.0


def _finding_scores(predicted: Region, true: Region, wall_voxels: int) -> Scores:
    """As the EMIDEC challenge scores them: a heart with none scores 1 if none is predicted."""
    ours, theirs = int(np.count_nonzero(predicted)), int(np.count_nonzero(true))
    scores = {
        "dice": _dice(predicted, true),
        "burden_error": 100 * abs(ours - theirs) / wall_voxels,
        "diagnosis": float(bool(ours) == bool(theirs)),
    }
    return scores | {"dice_affected": scores["dice"]} if theirs else scores


def sizes(labels: Labels, spacing_mm: Spacing) -> dict[str, float]:
    """The cavities' volumes in mL and muscle's and scar's mass in grams, named as in `SIZES`."""
    voxel_ml = math.prod(spacing_mm) / 1000
    return {
        name: int(np.count_nonzero(region(labels, s)))
        * voxel_ml
        * (MUSCLE_G_PER_ML if Label.Myo in s.lineage else 1)
        for name, s in SIZES.items()
    }


def average(scans: Iterable[Mapping[str, float]]) -> Scores:
    """Each score's mean over the scans that have it."""
    scans = list(scans)
    values = {name: [scan[name] for scan in scans if name in scan] for name in NAMES}
    return {name: fmean(own) for name, own in values.items() if own}


def bounding_box(inside: Region) -> tuple[slice, ...]:
    """The smallest box that holds the region; an empty box if there is none."""
    in_plane = np.asarray(inside.any(axis=0))
    spans = map(np.flatnonzero, (inside.any(axis=(1, 2)), in_plane.any(1), in_plane.any(0)))
    return tuple(slice(span[0], span[-1] + 1) if span.size else slice(0) for span in spans)


def _surface_distances(a: Region, b: Region, spacing_mm: Spacing) -> NDArray[np.float64]:
    """From each surface voxel of either region to the nearest one of the other."""
    from scipy.spatial import KDTree  # slow to import, and `check` and `measure` do without it

    def points_mm(inside: Region) -> NDArray[np.floating]:
        # Several times as fast as `np.argwhere`.
        return np.stack(np.unravel_index(np.flatnonzero(inside), inside.shape), axis=1) * spacing_mm

    a, b = _surface(a), _surface(b)
    distances_mm = [np.zeros(2 * np.count_nonzero(a & b))]
    for start, end in ((a, b), (b, a)):
        tree = KDTree(points_mm(end), leafsize=32, balanced_tree=False, compact_nodes=False)
        distances_mm.append(tree.query(points_mm(start & ~end))[0])
    return np.concatenate(distances_mm)


def _surface(inside: Region) -> Region:
    """The voxels with a face neighbour outside the region, or outside the volume."""
    surface = inside.copy()
    surface[1:-1, 1:-1, 1:-1] &= ~(
        inside[:-2, 1:-1, 1:-1]
        & inside[2:, 1:-1, 1:-1]
        & inside[1:-1, :-2, 1:-1]
        & inside[1:-1, 2:, 1:-1]
        & inside[1:-1, 1:-1, :-2]
        & inside[1:-1, 1:-1, 2:]
    )
    return surface
