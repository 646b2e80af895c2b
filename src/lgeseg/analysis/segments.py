"""Wall thickness and scar in the AHA's 16 segments (Cerqueira et al., Circulation 2002)."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from lgeseg.analysis.orientation import Unplaceable, anatomical_axes, apex_comes_first
from lgeseg.imaging.volume import Spacing, Volume
from lgeseg.schemas.labels import Label, Labels, Region
from lgeseg.schemas.measures import Segment

type Field = NDArray[np.floating]

_SIX = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
RINGS = {"basal": _SIX, "mid": _SIX, "apical": ("anterior", "septal", "inferior", "lateral")}

_RAYS = 240
_ANGLES = (np.arange(_RAYS) + 0.5) * 2 * np.pi / _RAYS
_STEP_MM = 0.5
# The RV counts as joined to the wall if it lies within this distance of the epicardium.
_CONTACT_MM = 2.5
# A ray that meets less wall than this has left through the outflow tract.
_LEAST_WALL_MM = 0.5


@dataclass(frozen=True)
class _Spokes:
    """One slice, along rays from the LV's centre. Angles turn from the columns towards the rows."""

    wall_mm: Field
    wall_mm2: Field
    scar_mm: Field
    scar_mm2: Field
    meets_rv: Region


def measure_segments(labels: Labels, scar: Region, scan: Volume) -> list[Segment]:
    """`labels` holds structures only, and may be cropped. Of `scan`, only the geometry is used."""
    stack = [i for i, one in enumerate(labels) if Label.LV in one and Label.Myo in one]
    if len(stack) < len(RINGS):
        raise Unplaceable("fewer than three slices show both the cavity and the wall")
    if (axes := anatomical_axes(scan)) is None:
        raise Unplaceable("the header does not say which way is anterior")
    if apex_comes_first(labels, scan):
        stack.reverse()
    spokes = [_cast(labels[index], scar[index], scan.spacing_mm) for index in stack]
    around_deg = _degrees_from_anterior_insertion(spokes, axes)

    segments: list[Segment] = []
    third = (np.arange(len(stack)) + 0.5) * len(RINGS) // len(stack)
    for ring, (level, names) in enumerate(RINGS.items()):
        width_deg = 360 / len(names)
        # In every ring, the anterior segment is centred 30 degrees before that insertion.
        sector = (around_deg + 30 + width_deg / 2) % 360 // width_deg
        slices = [one for one, own in zip(spokes, third, strict=True) if own == ring]
        for index, name in enumerate(names):
            segments.append(_segment(len(segments) + 1, f"{level} {name}", slices, sector == index))
    return segments


def _cast(labels: Labels, scar: Region, spacing_mm: Spacing) -> _Spokes:
    pixel_mm = np.array(spacing_mm[1:])
    myo = labels == Label.Myo
    centre = np.argwhere(labels == Label.LV).mean(axis=0)
    reach_mm = (
        np.linalg.norm((np.argwhere(myo) - centre) * pixel_mm, axis=1).max() + 2 * _CONTACT_MM
    )
    radii_mm = np.arange(_STEP_MM / 2, reach_mm + pixel_mm.max(), _STEP_MM)
    directions = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)]) / pixel_mm[:, None]
    rows, columns = (centre[:, None, None] + directions[..., None] * radii_mm).astype(np.float32)

    def along(region: Region) -> Field:
        return np.asarray(cv2.remap(region.astype(np.float32), columns, rows, cv2.INTER_LINEAR))

    wall, scarred = along(myo) * _STEP_MM, along(scar) * _STEP_MM
    near_wall = cv2.dilate(myo.view(np.uint8), _disc(max(_CONTACT_MM, *pixel_mm), pixel_mm)) > 0
    meets_rv = along(near_wall & (labels == Label.RV)).max(axis=1) > 0.5
    return _Spokes(wall.sum(1), wall @ radii_mm, scarred.sum(1), scarred @ radii_mm, meets_rv)


def _disc(radius_mm: float, pixel_mm: Field) -> NDArray[np.uint8]:
    down, across = (np.arange(-(radius_mm // mm), radius_mm // mm + 1) * mm for mm in pixel_mm)
    return np.asarray(np.hypot(down[:, None], across) <= radius_mm, np.uint8)


def _degrees_from_anterior_insertion(spokes: list[_Spokes], axes: Field) -> Field:
    """Each ray's angle, warped so that the septum runs from 0 to 120, anterior to inferior."""
    contacts = [one.meets_rv for one in spokes[: len(spokes) * 2 // 3 + 1] if one.meets_rv.any()]
    if not contacts:
        raise Unplaceable("no RV touches the wall, so its insertion points are unknown")
    middle = np.angle(np.sum(contacts, axis=0) @ np.exp(1j * _ANGLES))
    turned = np.angle(np.exp(1j * (_ANGLES - middle)))
    ends = np.median([(turned[own].min(), turned[own].max()) for own in contacts], axis=0)
    around_deg = np.interp(turned, ends, (0, 120))
    beyond = (turned - ends[1]) % (2 * np.pi) / (2 * np.pi - np.ptp(ends))
    around_deg = np.where(beyond < 1, 120 + 240 * beyond, around_deg)

    # The RV lies in front of the LV and to its right, or to its left in a mirrored heart.
    if axes[:, 1:] @ (np.sin(middle), np.cos(middle)) @ (1, 1, 0) < -0.5:
        raise Unplaceable("the header puts the RV behind the LV, so its orientation is in doubt")
    chord = np.exp(1j * (middle + ends[0])) - np.exp(1j * (middle + ends[1]))
    world = axes[:, 1:] @ (chord.imag, chord.real)
    # The anterior insertion lies in front of the inferior one, and above it.
    forwards = world @ (0, 1, 1) / np.sqrt(2)
    if abs(forwards) <= 0.2 * np.linalg.norm(world):
        raise Unplaceable("neither RV insertion point lies clearly in front of the other")
    return np.asarray(around_deg if forwards > 0 else (120 - around_deg) % 360)


def _segment(number: int, name: str, slices: list[_Spokes], sector: Region) -> Segment:
    wall_mm, wall_mm2, scar_mm, scar_mm2 = (
        np.concatenate([getattr(one, part)[sector] for one in slices])
        for part in ("wall_mm", "wall_mm2", "scar_mm", "scar_mm2")
    )
    walled, scarred = wall_mm > _LEAST_WALL_MM, scar_mm > _LEAST_WALL_MM
    if not walled.any():
        return Segment(number=number, name=name)
    return Segment(
        number=number,
        name=name,
        thickness_mm=wall_mm[walled].mean(),
        scar_percent=100 * scar_mm2.sum() / wall_mm2.sum(),
        transmurality_percent=100 * (scar_mm[scarred] / wall_mm[scarred]).mean()
        if scarred.any()
        else 0,
    )
