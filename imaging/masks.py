"""Between a data set's mask values and lgeseg's own labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lgeseg.imaging.volume import Labels
from lgeseg.schemas.anatomy import KNOWN_MASK_VALUES, MSCMRSEG, MaskValues, Structure
from lgeseg.schemas.errors import InputError

_NEAR_INTEGER = 0.05


def whole_numbers(voxels: NDArray[Any], name: str) -> NDArray[Any]:
    if voxels.dtype.kind in "biu":
        return voxels
    if voxels.dtype.kind != "f" or not np.all(np.abs(voxels - np.rint(voxels)) <= _NEAR_INTEGER):
        raise InputError(
            f"{name} has values that are not whole numbers. If this mask was resampled, "
            "resample it again with nearest-neighbour interpolation."
        )
    return np.asarray(np.rint(voxels), np.int64)


def evident_values(voxels: NDArray[Any]) -> MaskValues | None:
    """MS-CMRSeg's values mean one thing wherever they appear. Small numbers do not."""
    known = [value for values in MSCMRSEG.labelled.values() for value in values]
    return MSCMRSEG if np.isin(voxels[voxels != 0], known).all() else None


def to_labels(voxels: NDArray[Any], values: MaskValues, name: str) -> Labels:
    labels = np.zeros(voxels.shape, np.uint8)
    inside = voxels != 0
    marked = voxels[inside]
    found = np.zeros(marked.shape, np.uint8)
    for structure, own in values.labelled.items():
        found[np.isin(marked, own)] = structure
    if not found.all():
        strays = ", ".join(map(str, np.unique(marked[found == 0])[:6]))
        raise InputError(f"{name} holds the value {strays}, which is none of: {values}.")
    labels[inside] = found
    return labels


def from_labels(labels: Labels, values: MaskValues) -> NDArray[Any]:
    return np.array(values.table, np.min_scalar_type(max(values.table)))[labels]


def parse_values(text: str) -> MaskValues:
    """A data set's name, such as `acdc`, or a list such as `myo=2+3,lv=1`."""
    text = text.strip().lower()
    if known := KNOWN_MASK_VALUES.get(text.replace("-", "")):
        return known
    try:
        parts = dict(part.split("=") for part in text.replace(" ", "").split(","))
        return MaskValues.model_validate({name: own.split("+") for name, own in parts.items()})
    except ValueError:
        example = ",".join(f"{structure.name.lower()}={structure:d}" for structure in Structure)
        raise InputError(
            f"{text!r} does not give mask values. Write {', '.join(KNOWN_MASK_VALUES)}, "
            f"or the values themselves, as in {example}"
        ) from None
