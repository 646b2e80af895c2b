"""Finds scar inside the myocardium of an LGE scan, by its brightness."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lgeseg.imaging.volume import Spacing
from lgeseg.schemas.labels import Label, Labels, Region, region
from lgeseg.schemas.measures import DEFAULT_SD, ScarRule

type Field = NDArray[np.floating]

# This near an edge of the wall, a voxel may be part blood or part fat.
_RIM_MM = 2.0
_SMOOTHING_MM = 0.8
_REMOTE_PERCENTILE = 30
# A lesion needs this much inner wall that is this far from remote muscle (0) towards blood (1).
_SEED_ML = 0.3
_SEED_LEVEL = 0.8
# Infarcts spread from the inner wall outwards, so outer voxels must be brighter to count.
_DEPTH_PENALTY = 0.3
# Blood must stand this many of remote muscle's standard deviations above it, to serve as an anchor.
_LEAST_CONTRAST_SD = 1.0
# Of the peak. Scar begins at 0.5 (Roes et al., Circ Cardiovasc Imaging 2009).
_GREY_ZONE_LEVEL = 0.35
_LEAST_REMOTE_VOXELS = 10
# No-reflow starts at the endocardium and stays clear of the epicardium. A speck may lie anywhere.
_DEEPEST_CORE = 0.65
_SPECK_MM2 = 10.0
_REMOTE_SECTORS = 6
_IN_PLANE = np.ones((1, 3, 3), bool)


class Unmeasurable(Exception):
    """The rule cannot tell scar in this scan; the message says why."""


@dataclass(frozen=True)
class Enhancement:
    # With the dark cores that it encloses.
    scar: Region
    # Of the `fwhm` rule only.
    grey_zone: Region | None = None


@dataclass(frozen=True)
class _Wall:
    myo: Region
    cavity: Region
    core: Region  # the wall without its rims
    depth: Field  # 0 at the endocardium, 1 at the epicardium
    spacing_mm: Spacing


def find_scar(
    image: Field,
    labels: Labels,
    spacing_mm: Spacing,
    rule: ScarRule,
    sd: float = DEFAULT_SD,
    remote: Region | None = None,
) -> Enhancement:
    """`labels` must hold both Myo and LV. `remote` is healthy muscle that a person has drawn."""
    myo, cavity = region(labels, Label.Myo), region(labels, Label.LV)
    inner_mm, outer_mm = _inside_mm(~cavity, spacing_mm), _inside_mm(myo | cavity, spacing_mm)
    core = myo & (np.minimum(inner_mm, outer_mm) > _RIM_MM)
    depth = inner_mm / (inner_mm + outer_mm + 1e-6)
    wall = _Wall(myo, cavity, core if core.any() else myo, depth, spacing_mm)
    image = image.astype(np.float64)
    if rule is ScarRule.ANCHORED:
        return Enhancement(_with_no_reflow(_anchored(image, wall), wall))

    muscle = _darkest_sector(image, wall) if remote is None else image[remote & myo]
    if remote is not None and muscle.size < _LEAST_REMOTE_VOXELS:
        raise Unmeasurable(f"under {_LEAST_REMOTE_VOXELS} voxels of the remote region are wall")
    if rule is ScarRule.NSD:
        return Enhancement(_with_no_reflow(myo & (image > muscle.mean() + sd * muscle.std()), wall))
    # Full width at half maximum (Amado et al. 2004), counted from remote muscle's level.
    above, peak = image - muscle.mean(), np.percentile(image[wall.core], 99) - muscle.mean()
    scar = _with_no_reflow(myo & (above > peak / 2), wall)
    around = ndimage.binary_propagation(scar, mask=scar | myo & (above > _GREY_ZONE_LEVEL * peak))
    return Enhancement(scar, around & ~scar)


def _with_no_reflow(bright: Region, wall: _Wall) -> Region:
    """Adds the dark cores that scar and cavity enclose.

    Healthy wall under a bright outer rim is enclosed too. Unlike a core, it reaches the outer
    wall, or is larger than the scar that lies clear of the rims.
    """
    scar, pixel_mm2 = bright.copy(), wall.spacing_mm[1] * wall.spacing_mm[2]
    for index in np.flatnonzero(bright.any(axis=(1, 2))):
        own, depth = bright[index], wall.depth[index]
        enclosed = ndimage.binary_fill_holes(own | wall.cavity[index]) & wall.myo[index] & ~own
        holes, _ = ndimage.label(enclosed)
        solid = np.count_nonzero(own & wall.core[index])
        for number, box in enumerate(ndimage.find_objects(holes), 1):
            hole = holes[box] == number
            if hole.sum() * pixel_mm2 <= _SPECK_MM2 or (
                hole.sum() <= solid and np.percentile(depth[box][hole], 90) <= _DEEPEST_CORE
            ):
                scar[index][box] |= hole
    return scar


def _anchored(image: Field, wall: _Wall) -> Region:
    """Half of the lesion's own peak, but only around a core that is nearly as bright as blood.

    The plain rules always find something, since some voxel is always the brightest.
    """
    blood = _slice_levels(
        image, _inside_mm(wall.cavity, wall.spacing_mm) > _RIM_MM, wall.cavity, 50
    )
    remote = _slice_levels(image, wall.myo, wall.myo, _REMOTE_PERCENTILE)
    contrast = np.median(image[wall.cavity]) - np.percentile(image[wall.myo], _REMOTE_PERCENTILE)
    if contrast <= _LEAST_CONTRAST_SD * _darkest_sector(image, wall).std():
        raise Unmeasurable(
            "blood is no brighter than muscle, and the anchored rule needs bright blood; "
            "choose the nsd or the fwhm rule"
        )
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


def _darkest_sector(image: Field, wall: _Wall) -> Field:
    """Its voxels, which stand in for a remote region drawn by hand."""
    offsets = np.argwhere(wall.core) - np.argwhere(wall.cavity).mean(axis=0)
    turns = np.arctan2(offsets[:, 1], offsets[:, 2]) / (2 * np.pi) % 1
    sector, voxels = (turns * _REMOTE_SECTORS).astype(int), image[wall.core]
    sectors: list[Field] = [voxels[sector == one] for one in np.unique(sector)]
    return min(sectors, key=lambda own: own.mean())


def _slice_levels(image: Field, part: Region, whole: Region, percentile: float) -> Field:
    """`[slices, 1, 1]`. Each slice is its own breath-hold, with its own brightness."""
    overall = np.percentile(image[whole], percentile)
    levels = [
        np.percentile(one[inside], percentile) if inside.sum() > 20 else overall
        for one, inside in zip(image, part, strict=True)
    ]
    return np.reshape(levels, (-1, 1, 1))


def _inside_mm(part: Region, spacing_mm: Spacing) -> Field:
    """The distance to the region's edge, within each slice."""
    _, row_mm, column_mm = spacing_mm
    if not math.isclose(row_mm, column_mm, rel_tol=1e-5):
        return np.stack([ndimage.distance_transform_edt(one, (row_mm, column_mm)) for one in part])
    # OpenCV's is as exact and much faster, but takes pixels to be square.
    in_px = [
        cv2.distanceTransform(one, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        for one in part.view(np.uint8)
    ]
    return np.multiply(in_px, row_mm, dtype=np.float64)
