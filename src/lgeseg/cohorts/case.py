"""A case: one scan of one patient, with its mask if it has one."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from lgeseg.imaging import nifti
from lgeseg.imaging.inputs import ScanSource, read_labels, read_scan
from lgeseg.imaging.mask_files import UnknownValuesError
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.features import Split
from lgeseg.schemas.labels import Labels, MaskValues
from lgeseg.schemas.sequence import Sequence


@dataclass(frozen=True)
class Case:
    patient: str
    sequence: Sequence | None
    image: Path | ScanSource
    mask: Path | None
    mask_values: MaskValues | None = None
    split: Split | None = None
    dataset: str = ""
    # Its data set keeps it for testing, so it is never trained on.
    test_only: bool = False
    # Whether scar and MVO masks that lie beside the mask are labels too.
    findings_beside: bool = True

    def read(self) -> tuple[nifti.NiftiVolume, Labels, MaskValues]:
        """The scan, its labels on the same grid, and the values that they were read with."""
        assert self.mask
        scan = read_scan(self.image)
        try:
            return scan, *read_labels(self.mask, scan, self.mask_values, self.findings_beside)
        except UnknownValuesError:
            raise InputError(
                f"Nothing says which structure each mask value marks in {self.dataset}. "
                + self.how_to_set("mask_values = { myo = [1], lv = [2], rv = [3] }")
            ) from None

    def how_to_set(self, example: str) -> str:
        return f'Set it in the --config file, for example:\n  [data."{self.dataset}"]\n  {example}'


@dataclass
class Found:
    """What a search for cases turned up. Problems are gathered, so that all are shown at once."""

    cases: list[Case] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def named_sequence(text: str) -> Sequence | None:
    names = {
        Sequence.BSSFP: ("bssfp", "ssfp", "c0", "cine", "cinemri"),
        Sequence.T2: ("t2", "t2w"),
        Sequence.LGE: ("lge", "de", "demri", "psir", "lgemri", "mde", "lgepsir"),
    }
    word = re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKC", text).lower())
    return next((sequence for sequence, own in names.items() if word in own), None)
