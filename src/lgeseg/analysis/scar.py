"""Finds scar inside the myocardium of an LGE scan, by its brightness."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lgeseg.imaging.volume import Spacing
from lgeseg.schemas.labels import Label, Labels, Region
from lgeseg.schemas.measures import ScarRule

Field = NDArray[np.floating]

# This near an edge of the wall, a voxel may be part blood or part fat.
_RIM_MM = 2.0
_SMOOTHING_MM = 0.8
_REMOTE_PERCENTILE = 30
# A lesion needs this much inner wall that is this far from remote muscle (0) towards blood (1).
_SEED_ML = 0.3
_SEED_LEVEL = 0.8
# Infarcts spread from the inner wall outwards, so outer voxels must be brighter to count.
_DEPTH_PENALTY = 0.3
_DEVIATIONS = 5
_REMOTE_SECTORS = 6
_IN_PLANE = np.ones((1, 3, 3), bool)


@dataclass(frozen=True)
class _Wall:
    myo: Region
    cavity: Region
    core: Region  # the wall without its rims
    depth: Field  # 0 at the endocardium, 1 at the epicardium
    spacing_mm: Spacing


def find_scar(image: Field, labels: Labels, spacing_mm: Spacing, rule: ScarRule) -> Region:
    """`labels` must hold both Myo and LV. A dark core enclosed by scar (no-reflow) is scar."""
    myo, cavity = labels == Label.Myo, labels == Label.LV
    inner_mm, outer_mm = _inside_mm(~cavity, spacing_mm), _inside_mm(myo | cavity, spacing_mm)
    core = myo & (np.minimum(inner_mm, outer_mm) > _RIM_MM)
    depth = inner_mm / (inner_mm + outer_mm + 1e-6)
    wall = _Wall(myo, cavity, core if core.any() else myo, depth, spacing_mm)
    rules = {
        ScarRule.ANCHORED: _anchored,
        ScarRule.FWHM: _half_maximum,
        ScarRule.NSD: _above_remote,
    }
    bright = rules[rule](image.astype(np.float64), wall)
    filled = np.stack([ndimage.binary_fill_holes(one) for one in bright | cavity])
    return np.asarray(filled & myo)


def _anchored(image: Field, wall: _Wall) -> Region:
    """Half of the lesion's own peak, but only around a core that is nearly as bright as blood.

    The plain rules always find something, since some voxel is always the brightest.
    """
    blood = _slice_levels(
        image, _inside_mm(wall.cavity, wall.spacing_mm) > _RIM_MM, wall.cavity, 50
    )
    remote = _slice_levels(image, wall.myo, wall.myo, _REMOTE_PERCENTILE)
    contrast = np.median(image[wall.cavity]) - np.percentile(image[wall.myo], _REMOTE_PERCENTILE)
    if contrast <= 0:
        return np.zeros_like(wall.myo)
    # A slice with scar all the way round has no remote muscle of its own.
    remote = np.minimum(remote, blood - 0.4 * contrast)
    weight = np.where(wall.core, 1.0, 0.25) * wall.myo
    sigma = (0, *(_SMOOTHING_MM / mm for mm in wall.spacing_mm[1:]))
    level = ndimage.gaussian_filter((image - remote) / (blood - remote) * weight, sigma)
    level /= np.maximum(ndimage.gaussian_filter(weight, sigma), 1e-6)
    level -= _DEPTH_PENALTY * (wall.depth - 0.5)

    seeds = wall.core & (level > _SEED_LEVEL)
    if not seeds.any():
        return np.zeros_like(wall.myo)
    bright = wall.myo & (level > 0.5 * np.percentile(level[seeds], 75))
    reach = max(1, round(1.5 * _RIM_MM / wall.spacing_mm[1]))
    bright &= ndimage.binary_dilation(bright & wall.core, _IN_PLANE, iterations=reach)
    lesions, count = ndimage.label(bright)
    seeded = np.bincount(lesions[seeds & (wall.depth < 0.55)], minlength=count + 1)
    kept = seeded * np.prod(wall.spacing_mm) / 1000 >= _SEED_ML
    return np.asarray(bright & kept[lesions])


def _half_maximum(image: Field, wall: _Wall) -> Region:
    """Full width at half maximum (Amado et al. 2004), counted from remote muscle's level."""
    remote, peak = _remote(image, wall).mean(), np.percentile(image[wall.core], 99)
    return np.asarray(wall.myo & (image > (remote + peak) / 2))


def _above_remote(image: Field, wall: _Wall) -> Region:
    """Five standard deviations above remote muscle."""
    remote = _remote(image, wall)
    return np.asarray(wall.myo & (image > remote.mean() + _DEVIATIONS * remote.std()))


def _remote(image: Field, wall: _Wall) -> Field:
    """The voxels of the darkest sector, which stands in for a region drawn by hand."""
    offsets = np.argwhere(wall.core) - np.argwhere(wall.cavity).mean(axis=0)
    turns = np.arctan2(offsets[:, 1], offsets[:, 2]) / (2 * np.pi) % 1
    sector, voxels = (turns * _REMOTE_SECTORS).astype(int), image[wall.core]
    sectors: list[Field] = [voxels[sector == one] for one in np.unique(sector)]
    return min(sectors, key=lambda own: own.mean())


def _slice_levels(image: Field, region: Region, whole: Region, percentile: float) -> Field:
    """`[slices, 1, 1]`. Each slice is its own breath-hold, with its own brightness."""
    overall = np.percentile(image[whole], percentile)
    levels = [
        np.percentile(one[inside], percentile) if inside.sum() > 20 else overall
        for one, inside in zip(image, region, strict=True)
    ]
    return np.reshape(levels, (-1, 1, 1))


def _inside_mm(region: Region, spacing_mm: Spacing) -> Field:
    """The distance to the region's edge, within each slice."""
    return np.stack([ndimage.distance_transform_edt(one, spacing_mm[1:]) for one in region])
