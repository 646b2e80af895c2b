"""The MR sequences that lgeseg learns from."""

from enum import StrEnum


class Sequence(StrEnum):
    BSSFP = "bSSFP"
    T2 = "T2"
    LGE = "LGE"
