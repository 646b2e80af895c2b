"""Between a data set's mask values and lgeseg's own labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import (
    KNOWN_MASK_VALUES,
    MSCMRSEG,
    MYOPS,
    STRUCTURES,
    Label,
    Labels,
    MaskValues,
)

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
    marked = voxels[voxels != 0]
    for values in (MSCMRSEG, MYOPS):
        if np.isin(marked, [value for own in values.labelled.values() for value in own]).all():
            return values
    return None


def values_in(voxels: NDArray[Any], given: MaskValues | None) -> MaskValues | None:
    """MyoPS extends MS-CMRSeg's values, so its own are welcome wherever those are expected."""
    if given in (None, MSCMRSEG):
        return evident_values(voxels) or given
    return given


def to_labels(voxels: NDArray[Any], values: MaskValues, name: str) -> Labels:
    """Each voxel's innermost label."""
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
    """The structures' values, with the wall whole: a finding takes that of its structure."""
    table = [0, *(values.table[label.lineage[-1]] for label in Label)]
    return np.array(table, np.min_scalar_type(max(table)))[labels]


def parse_values(text: str) -> MaskValues:
    """A data set's name, such as `acdc`, or a list such as `myo=2+3,lv=1`."""
    text = text.strip().lower()
    if known := KNOWN_MASK_VALUES.get(text.replace("-", "")):
        return known
    try:
        parts = dict(part.split("=") for part in text.replace(" ", "").split(","))
        return MaskValues.model_validate({name: own.split("+") for name, own in parts.items()})
    except ValueError:
        example = ",".join(f"{structure.name.lower()}={structure:d}" for structure in STRUCTURES)
        raise InputError(
            f"{text!r} does not give mask values. Write {', '.join(KNOWN_MASK_VALUES)}, "
            f"or the values themselves, as in {example}"
        ) from None
