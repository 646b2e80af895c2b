"""What is imaged, what is outlined, and how data sets number it in their masks."""

from enum import IntEnum, StrEnum
from typing import Self

from pydantic import BaseModel, ConfigDict, PositiveInt, model_validator


class Sequence(StrEnum):
    BSSFP = "bSSFP"
    T2 = "T2"
    LGE = "LGE"


class Structure(IntEnum):
    """A structure's label inside lgeseg and in a served model's reply. Background is 0."""

    Myo = 1
    LV = 2
    RV = 3


CLASSES = len(Structure) + 1


class MaskValues(BaseModel):
    """The voxel values that mark each structure in a data set's masks.

    A structure with no value is not labelled there, which is not the same as absent. Predictions
    are written with a structure's first value.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    myo: tuple[PositiveInt, ...] = ()
    lv: tuple[PositiveInt, ...] = ()
    rv: tuple[PositiveInt, ...] = ()

    @model_validator(mode="after")
    def _has_distinct_values(self) -> Self:
        values = self.myo + self.lv + self.rv
        if not values or len(set(values)) != len(values):
            raise ValueError("give at least one value, and each value to one structure only")
        return self

    @property
    def labelled(self) -> dict[Structure, tuple[int, ...]]:
        by_structure = zip(Structure, (self.myo, self.lv, self.rv), strict=True)
        return {structure: values for structure, values in by_structure if values}

    @property
    def table(self) -> list[int]:
        """The value to write for each label. A structure that has none becomes background."""
        return [0, *(self.labelled.get(structure, (0,))[0] for structure in Structure)]

    @classmethod
    def from_table(cls, table: list[int]) -> Self:
        return cls.model_validate({s.name.lower(): [table[s]] for s in Structure if table[s]})

    def __str__(self) -> str:
        return ", ".join(f"{s.name} {'/'.join(map(str, v))}" for s, v in self.labelled.items())


# MyoPS extends MS-CMRSeg's values with oedema (1220) and scar (2221).
MSCMRSEG = MaskValues(myo=(200, 1220, 2221), lv=(500,), rv=(600,))
ACDC = MaskValues(myo=(2,), lv=(3,), rv=(1,))
EMIDEC = MaskValues(myo=(2, 3, 4), lv=(1,))
KNOWN_MASK_VALUES = {"mscmrseg": MSCMRSEG, "acdc": ACDC, "emidec": EMIDEC}
