"""What the API's functions accept, turned into the types that the rest of lgeseg works with."""

import math
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import nibabel as nib

from lgeseg.imaging.masks import parse_values
from lgeseg.results.record import ScarChoice
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import MaskValues
from lgeseg.schemas.measures import ScarRule

type AnyPath = str | PathLike[str]
type Given = AnyPath | nib.Nifti1Image


def path_or_image(given: Given) -> Path | nib.Nifti1Image:
    if isinstance(given, str | PathLike):
        return Path(given)
    if not isinstance(given, nib.Nifti1Image):
        raise InputError(f"Give a path or a nibabel NIfTI image, not a {type(given).__name__}.")
    return given


def paths_or_images(given: Given | Iterable[Given]) -> list[Path | nib.Nifti1Image]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [path_or_image(one) for one in (given if several else [given])]  # type: ignore[union-attr, arg-type]


def mask_values(given: str | MaskValues | None) -> MaskValues | None:
    return (parse_values(given) if given else None) if isinstance(given, str) else given


def scar_choice(rule: str | None, sd: float | None) -> ScarChoice:
    """A number of standard deviations chooses the nsd rule."""
    if rule is not None and rule not in ScarRule:
        raise InputError(f"{rule!r} is no scar rule. The rules are {', '.join(ScarRule)}.")
    if sd is None:
        return ScarChoice(rule=ScarRule(rule) if rule else None)
    if rule not in (None, ScarRule.NSD):
        raise InputError(f"Only the nsd rule counts standard deviations; {rule} does not.")
    if not 0 < sd < math.inf:
        raise InputError(f"The number of standard deviations must be above 0, not {sd}.")
    return ScarChoice(rule=ScarRule.NSD, sd=sd)
