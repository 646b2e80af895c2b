"""The one table of labels, and the values that data sets give them in their masks.

Labels nest: the wall contains scar, and scar contains microvascular obstruction (MVO). A label
volume holds each voxel's innermost label, so ask `region` for a label and never compare with `==`.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from operator import or_
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

type Labels = NDArray[np.uint8]
type Region = NDArray[np.bool_]


class Label(IntEnum):
    """Its number in a label volume, where background is 0. A label follows the one it lies in."""

    Myo = 1
    LV = 2
    RV = 3
    Scar = 4
    MVO = 5

    @property
    def within(self) -> "Label | None":
        return TABLE[self].within

    @property
    def lineage(self) -> tuple["Label", ...]:
        """This label, and those that it lies within, outwards."""
        return (self, *(self.within.lineage if self.within else ()))

    @property
    def contents(self) -> tuple["Label", ...]:
        """This label, and all that lie within it."""
        return tuple(label for label in Label if self in label.lineage)


@dataclass(frozen=True)
class Traits:
    title: str
    # From Okabe and Ito's palette for colour-blind readers.
    colour: str
    # The code value, coding scheme and meaning that a DICOM SEG gives it.
    dicom_code: tuple[str, str, str]
    within: Label | None = None
    # Clean-up of a nested label: a heart has none of it unless its largest connected component
    # fills this share of the wall. A structure keeps its largest component instead.
    least_wall_share: float = 0.0


TABLE = {
    Label.Myo: Traits("Myocardium", "#e69f00", ("49848007", "SCT", "Left ventricular myocardium")),
    Label.LV: Traits("LV cavity", "#56b4e9", ("87878005", "SCT", "Left ventricle")),
    Label.RV: Traits("RV cavity", "#009e73", ("53085002", "SCT", "Right ventricle")),
    Label.Scar: Traits("Scar", "#f0e442", ("12402003", "SCT", "Scar"), Label.Myo, 0.02),
    Label.MVO: Traits(
        "Microvascular obstruction",
        "#cc79a7",
        ("MVO", "99LGESEG", "Microvascular obstruction"),
        Label.Scar,
        0.005,
    ),
}
# Structures exclude each other. Findings lie within a structure, or within another finding.
STRUCTURES = tuple(label for label in Label if not label.within)
FINDINGS = tuple(label for label in Label if label.within)
CLASSES = len(STRUCTURES) + 1


def region(labels: Labels, label: Label) -> Region:
    """The voxels of `label`, with all that lies within it."""
    return np.asarray(reduce(or_, (labels == own.value for own in label.contents)))


def limited_to(labels: Labels, kept: Collection[Label]) -> Labels:
    """Each other label gives way to the nearest kept one around it, or else to background."""
    nearest = (next((outer for outer in label.lineage if outer in kept), 0) for label in Label)
    return relabelled(labels, list(nearest))


def relabelled(labels: Labels, values: list[int]) -> NDArray[Any]:
    """Each label's value, in the smallest type that holds them. Background stays 0."""
    table = np.array([0, *values], np.min_scalar_type(max(values)))
    # The heart is a small part of a scan, so only its voxels are looked up.
    result, marked = np.zeros(labels.shape, table.dtype), labels > 0
    result[marked] = table[labels[marked]]
    return result


class MaskValues(BaseModel):
    """The voxel values that mark each label in a data set's masks.

    A label with no value is not labelled there, which is not the same as absent. A finding's
    values may be repeated in the labels around it. Predictions are written with first values.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    myo: tuple[PositiveInt, ...] = ()
    lv: tuple[PositiveInt, ...] = ()
    rv: tuple[PositiveInt, ...] = ()
    scar: tuple[PositiveInt, ...] = ()
    mvo: tuple[PositiveInt, ...] = ()
    # Values that mark something else, such as an atrium.
    background: tuple[NonNegativeInt, ...] = Field((), exclude_if=lambda values: not values)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        given = self._given()
        if not given or len(set(self.all)) != len(self.all):
            raise ValueError("give at least one value, and each value to one structure only")
        for label in given:
            if label.within and label.within not in given:
                raise ValueError(f"{label.name} lies within {label.within.name}, so give both")
            if not self.labelled[label]:
                raise ValueError(f"give {label.name} a value that nothing within it has")
        return self

    def _given(self) -> dict[Label, tuple[int, ...]]:
        return {label: own for label in Label if (own := getattr(self, label.name.lower()))}

    @property
    def labelled(self) -> dict[Label, tuple[int, ...]]:
        """For each label that the masks have, the values whose innermost label it is."""
        given = self._given()
        return {
            label: tuple(
                value
                for value in own
                if not any(value in given.get(inner, ()) for inner in label.contents[1:])
            )
            for label, own in given.items()
        }

    @property
    def all(self) -> list[int]:
        return [value for own in (*self.labelled.values(), self.background) for value in own]

    def including(self, finding: Label) -> Self:
        """These values, with one that is free for a finding that another file marks."""
        if finding in self.labelled:
            return self
        free = max(self.all) + 1
        return self.model_validate(self.model_dump() | {finding.name.lower(): [free]})

    @property
    def table(self) -> list[int]:
        """The value to write for background and each structure; 0 for one that has none."""
        return [0, *(self.labelled.get(structure, (0,))[0] for structure in STRUCTURES)]

    @classmethod
    def from_table(cls, table: list[int]) -> Self:
        return cls.model_validate({s.name.lower(): [table[s]] for s in STRUCTURES if table[s]})

    def __str__(self) -> str:
        return ", ".join(f"{s.name} {'/'.join(map(str, v))}" for s, v in self.labelled.items())


MSCMRSEG = MaskValues(myo=(200,), lv=(500,), rv=(600,))
# MyoPS adds oedema (1220) and scar to MS-CMRSeg's values.
MYOPS = MaskValues(myo=(200, 1220), lv=(500,), rv=(600,), scar=(2221,))
ACDC = MaskValues(myo=(2,), lv=(3,), rv=(1,))
MNMS = MaskValues(myo=(2,), lv=(1,), rv=(3,))
EMIDEC = MaskValues(myo=(2,), lv=(1,), scar=(3,), mvo=(4,))
KNOWN_MASK_VALUES = {
    "mscmrseg": MSCMRSEG,
    "myops": MYOPS,
    "acdc": ACDC,
    "mnms": MNMS,
    "emidec": EMIDEC,
}
