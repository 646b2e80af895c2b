"""A case: one scan of one patient, with its mask if it has one."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lgeseg.imaging import masks, nifti
from lgeseg.imaging.volume import Labels, align
from lgeseg.schemas.anatomy import MaskValues, Sequence
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.features import Split


@dataclass(frozen=True)
class Case:
    patient: str
    sequence: Sequence | None
    image: Path
    mask: Path | None
    mask_values: MaskValues | None = None
    split: Split | None = None
    dataset: str = ""

    def read(self) -> tuple[nifti.NiftiVolume, Labels, MaskValues]:
        """The scan, its labels on the same grid, and the values that they were read with."""
        assert self.mask
        scan = nifti.read_scan(self.image)
        voxels = masks.whole_numbers(align(nifti.read_volume(self.mask), scan), str(self.mask))
        values = self.mask_values or masks.evident_values(voxels)
        if values is None:
            raise InputError(
                f"Nothing says which structure each mask value marks in {self.dataset}. "
                + self.how_to_set("mask_values = { myo = [1], lv = [2], rv = [3] }")
            )
        return scan, masks.to_labels(voxels, values, str(self.mask)), values

    def how_to_set(self, example: str) -> str:
        return f'Set it in the --config file, for example:\n  [data."{self.dataset}"]\n  {example}'


@dataclass
class Found:
    """What a search for cases turned up. Problems are gathered, so that all are shown at once."""

    cases: list[Case] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def visible_files(folder: Path) -> Iterator[Path]:
    """Every file below a folder, in natural order, without what operating systems leave behind."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        shown = (name for name in folders if name[0] != "." and name != "__MACOSX")
        folders[:] = sorted(shown, key=natural_order)
        yield from (Path(parent, n) for n in sorted(names, key=natural_order) if n[0] != ".")


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts patient2 before patient10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def named_sequence(text: str) -> Sequence | None:
    names = {
        Sequence.BSSFP: ("bssfp", "ssfp", "c0", "cine", "cinemri"),
        Sequence.T2: ("t2", "t2w"),
        Sequence.LGE: ("lge", "de", "demri", "psir", "lgemri"),
    }
    word = re.sub(r"[^a-z0-9]", "", text.lower())
    return next((sequence for sequence, own in names.items() if word in own), None)
