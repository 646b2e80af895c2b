"""The scans and the model that are timed: real ones if LGESEG_DATA is set, else phantoms."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import nibabel as nib
import numpy as np

from lgeseg.cohorts.case import Case
from lgeseg.cohorts.cohort import find_cohort
from lgeseg.cohorts.phantom import write_cohort
from lgeseg.imaging.masks import from_labels
from lgeseg.models.store import find_model
from lgeseg.schemas.labels import MSCMRSEG, STRUCTURES, limited_to
from lgeseg.schemas.sequence import Sequence

from benchmarks.timing import Timing, whole

LGESEG = Path(sys.executable).with_name("lgeseg")
_ADAPT_ON = [f"patient{number}" for number in range(1, 6)]


@contextmanager
def served(run: Path) -> Iterator[tuple[str, int]]:
    """The address and the process id of `lgeseg serve`."""
    command = [LGESEG, "serve", run, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield (
                next(line for line in server.stdout if "Listening" in line).split()[-1],
                server.pid,
            )
        finally:
            server.terminate()


def erase_first_slice(mask: Path) -> None:
    """Stands in for a person's correction."""
    image = nib.load(mask)
    voxels = np.asarray(image.dataobj).copy()
    voxels[..., voxels.any(axis=(0, 1)).argmax()] = 0
    nib.Nifti1Image(voxels, image.affine, image.header).to_filename(mask)


@dataclass
class Inputs:
    folder: Path
    given_model: Path | None

    @cached_property
    def data(self) -> Path:
        if real := os.environ.get("LGESEG_DATA"):
            return Path(real, "mscmrseg")
        write_cohort(self.folder / "phantom", source_patients=18, lge_patients=25)
        return self.folder / "phantom"

    @cached_property
    def cases(self) -> list[Case]:
        cases = find_cohort([self.data], {}).cases
        lge = [case for case in cases if case.sequence is Sequence.LGE and case.mask]
        return [case for case in lge if case.patient not in _ADAPT_ON]

    @property
    def model(self) -> Path:
        return find_model(self.given_model)

    def train(self, name: str, steps: int) -> Timing:
        config = self.folder / f"{name}.toml"
        stages = (f"recipe.{stage}.steps = {steps}" for stage in ("source", "adapt"))
        config.write_text("\n".join(("dice_floor = 0", "scar_floor = 0", *stages)))
        options = ("--adapt-on", ",".join(_ADAPT_ON), "--config", config)
        return whole(LGESEG, "train", self.data, "--out", self.folder / name, *options, runs=1)

    def resized(self, slices: int, side_px: int) -> tuple[Path, Path]:
        """The last test patient's scan and mask, over the same field of view."""
        scan, labels, _ = self.cases[-1].read()
        chosen = ((np.arange(slices) + 0.5) * len(labels) / slices).astype(int)
        spacing_mm = np.multiply(scan.spacing_mm, labels.shape) / (slices, side_px, side_px)
        assert scan.affine is not None
        affine = scan.affine * [*spacing_mm / scan.spacing_mm, 1]
        if slices == 1:
            affine[:, 0] = scan.affine[:, 0]
        stem = self.folder / f"{slices}x{side_px}"
        paths = Path(f"{stem}.nii.gz"), Path(f"{stem}_manual.nii.gz")
        for path, voxels, how in zip(
            paths,
            (scan.voxels, from_labels(limited_to(labels, STRUCTURES), MSCMRSEG)),
            (cv2.INTER_LINEAR, cv2.INTER_NEAREST_EXACT),
            strict=True,
        ):
            stack = [cv2.resize(voxels[i], (side_px,) * 2, interpolation=how) for i in chosen]
            image = nib.Nifti1Image(np.array(stack, np.int16).T, affine[:, [2, 1, 0, 3]])
            image.to_filename(path)
        return paths

    def folder_of(self, count: int) -> Path:
        """The test patients' scans, over and over."""
        folder = self.folder / f"{count}-scans"
        folder.mkdir()
        for number in range(count):
            image = nib.load(self.cases[number % len(self.cases)].image)
            voxels = np.asarray(image.dataobj).copy()
            voxels[0, 0, 0] = number  # so that no two are one scan
            nib.Nifti1Image(voxels, None, image.header).to_filename(folder / f"{number}.nii.gz")
        return folder

    def export_of(self, count: int) -> Path:
        """The same scans as DICOM, a study each."""
        from tests import exports  # it needs pytest, which nothing else here does

        folder = self.folder / f"{count}-studies"
        for number in range(count):
            scan = self.cases[number % len(self.cases)].read()[0]
            view = exports.Heart(scan.voxels - scan.voxels.min(), exports.LPS @ scan.affine)
            images = exports.images(view, StudyInstanceUID=f"2.25.{number + 1}")
            exports.write(folder / str(number), images)
        return folder
