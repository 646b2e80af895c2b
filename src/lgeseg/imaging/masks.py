"""Between a data set's mask values and lgeseg's own labels."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import (
    KNOWN_MASK_VALUES,
    MSCMRSEG,
    MYOPS,
    Label,
    Labels,
    MaskValues,
    relabelled,
)

_NEAR_INTEGER = 0.05
_LV, _RV = (f"({side[0]}v|{side}ventric(le|ular))" for side in ("left", "right"))
_CAVITY = "(c|cavity|bp|blood|bloodpool|endo|endocardium)?"
_NAMES = {
    "myo": f"{_LV}?(normal|healthy)?(myo|myocardium)|mlv|lvm|{_LV}wall|(myocardial)?o?edema",
    "lv": _LV + _CAVITY,
    "rv": _RV + _CAVITY,
    "scar": "(lv|myo|myocardial)?(scars?|scartissue|infarct(ion)?)",
    "mvo": "mvo|pmo|noreflow|(persistent)?microvascularobstruction",
    "background": "background|bg|[lr]a|(left|right)atrium|aorta|pulmonaryartery|"
    f"{_RV}(myo|myocardium|wall)",
}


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
        if np.isin(marked, values.all).all():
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
    if (strays := np.setdiff1d(marked[found == 0], values.background)).size:
        raise InputError(
            f"{name} holds the value {', '.join(map(str, strays[:6]))}, which is none of: "
            f"{values}. If it marks something else, give it to the mask value `background`."
        )
    labels[inside] = found
    return labels


def from_labels(labels: Labels, values: MaskValues) -> NDArray[Any]:
    """The structures' values, with the wall whole: a finding takes that of its structure."""
    return relabelled(labels, [values.table[label.lineage[-1]] for label in Label])


def parse_values(text: str) -> MaskValues:
    """A data set's name, a list such as `myo=2+3,lv=1`, or both, as in `acdc,background=4`."""
    given: dict[str, list[int]] = defaultdict(list)
    try:
        for part in filter(None, re.split("[,;]", "".join(text.lower().split()))):
            if known := KNOWN_MASK_VALUES.get(part.replace("-", "").replace("&", "n")):
                for name, own in known.model_dump().items():
                    given[name] += own
            else:
                name, values = part.split("=")
                given[name] += map(int, values.split("+"))
        return MaskValues.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f": {first['ctx']['error']}" if first["type"] == "value_error" else ""
    except ValueError:
        cause = ""
    example = ",".join(f"{label.name.lower()}={label:d}" for label in Label)
    raise InputError(
        f"{text.strip()!r} does not give mask values{cause}. Write {', '.join(KNOWN_MASK_VALUES)}, "
        f"or the values themselves, as in {example},background={len(Label) + 1}"
    )


def named_field(name: str) -> str | None:
    """The field of `MaskValues` for a segment or label that a person or a tool calls so."""
    word = re.sub("[^a-z]", "", name.lower())
    return next((field for field, pattern in _NAMES.items() if re.fullmatch(pattern, word)), None)


def named_values(named: Iterable[tuple[str, Collection[int]]]) -> MaskValues | None:
    """None unless the names account for every value. Regions may share their values."""
    given: dict[str | None, list[int]] = defaultdict(list)
    for name, values in named:
        own = given[named_field(name)]
        own += [value for value in values if value and value not in own]
    unknown = given.pop(None, [])
    try:
        known = MaskValues.model_validate(given)
    except ValidationError:
        return None
    return known if set(unknown) <= set(known.all) else None
