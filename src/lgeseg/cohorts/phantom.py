"""A synthetic chest with a heart in it, imaged with three sequences. It models no real patient."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import cv2
import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from lgeseg.imaging.masks import from_labels
from lgeseg.imaging.nifti import NiftiVolume
from lgeseg.imaging.volume import Spacing
from lgeseg.schemas.labels import MYOPS, Label, Labels
from lgeseg.schemas.sequence import Sequence


class _Tissue(IntEnum):
    AIR = 0
    MYO = 1
    LV = 2
    RV = 3
    SCAR = 4
    FAT = 5
    MUSCLE = 6
    LUNG = 7
    LIVER = 8
    STOMACH = 9


@dataclass(frozen=True)
class _Protocol:
    file_tag: str
    slices: int
    pixel_mm: float
    noise: float
    brightness: tuple[float, ...]  # of each `_Tissue`, in order


_PROTOCOLS = {
    Sequence.BSSFP: _Protocol(
        "C0", 8, 1.5, 0.02, (0, 0.25, 0.9, 0.85, 0.25, 1, 0.2, 0.04, 0.3, 0.8)
    ),
    Sequence.T2: _Protocol(
        "T2", 4, 1.65, 0.04, (0, 0.6, 0.1, 0.12, 0.8, 0.25, 0.35, 0.03, 0.4, 0.9)
    ),
    Sequence.LGE: _Protocol(
        "LGE", 12, 1.1, 0.05, (0, 0.1, 0.6, 0.55, 0.85, 0.9, 0.3, 0.04, 0.4, 0.2)
    ),
}
_FIELD_MM = 240.0
_STACK_MM = 72.0
_DESCRIPTION = b"lgeseg phantom"


@dataclass(frozen=True)
class Phantom:
    image: NDArray[np.float32]
    labels: Labels
    scar: NDArray[np.bool_]
    spacing_mm: Spacing

    @property
    def nested(self) -> Labels:
        """The labels with the scar in them."""
        return np.where(self.scar, np.uint8(Label.Scar), self.labels)


def is_phantom(scan: NiftiVolume) -> bool:
    return bool(scan.header["descrip"].item() == _DESCRIPTION)


def make_phantom(patient: int, sequence: Sequence, pixel_mm: float | None = None) -> Phantom:
    """The same patient number gives the same anatomy in every sequence. Slices run apex to base.

    Every seventh patient has no scar.
    """
    protocol = _PROTOCOLS[sequence]
    pixel_mm = pixel_mm or protocol.pixel_mm
    size = round(_FIELD_MM / pixel_mm)
    tissue = _anatomy(
        np.random.default_rng(patient), protocol.slices, size, pixel_mm, patient % 7 > 0
    )

    random = np.random.default_rng([patient, protocol.slices])
    brightness = np.array(protocol.brightness) * random.uniform(0.85, 1.15, len(_Tissue))
    shading = np.exp(cv2.resize(random.normal(0, 0.15, (3, 3)), (size, size)))
    clean = np.stack([cv2.GaussianBlur(one, (0, 0), 0.7) for one in brightness[tissue] * shading])
    real, imaginary = random.normal(0, protocol.noise, (2, *clean.shape))
    image = np.rint(np.hypot(clean + real, imaginary) * random.uniform(600, 2400))

    scar = tissue == _Tissue.SCAR
    labels = np.where(scar, Label.Myo, np.where(tissue <= _Tissue.RV, tissue, 0))
    spacing_mm = (_STACK_MM / protocol.slices, pixel_mm, pixel_mm)
    return Phantom(image.astype(np.float32), labels.astype(np.uint8), scar, spacing_mm)


def write_cohort(folder: Path, source_patients: int, lge_patients: int) -> None:
    """Writes patients 1, 2, ... in MS-CMRSeg's layout, with MyoPS's value for scar in LGE."""
    for sequence, protocol in _PROTOCOLS.items():
        images, masks = folder / "c0t2lge", folder / f"{protocol.file_tag.lower()}gt"
        images.mkdir(parents=True, exist_ok=True)
        masks.mkdir(exist_ok=True)
        for patient in range(
            1, 1 + (lge_patients if sequence is Sequence.LGE else source_patients)
        ):
            phantom = make_phantom(patient, sequence)
            affine = _oblique_affine(phantom.spacing_mm)
            mask = from_labels(phantom.labels, MYOPS)
            if sequence is Sequence.LGE:
                mask[phantom.scar] = MYOPS.scar[0]
            name = f"patient{patient}_{protocol.file_tag}"
            for path, voxels in (
                (images / f"{name}.nii.gz", phantom.image),
                (masks / f"{name}_manual.nii.gz", mask),
            ):
                file = nib.Nifti1Image(voxels.T.astype(np.int16), None)
                file.set_qform(affine, code=1)
                file.header.set_xyzt_units("mm")
                file.header["descrip"] = _DESCRIPTION
                file.to_filename(path)


def _oblique_affine(spacing_mm: Spacing) -> NDArray[np.float64]:
    # Rows run backwards and down, towards the liver, as in a real short-axis view.
    turn = nib.eulerangles.euler2mat(2.9, 0.3, 0.75)
    return np.asarray(nib.affines.from_matvec(turn * spacing_mm[::-1], [90, 120, -60]))


def _anatomy(
    random: np.random.Generator, slices: int, size: int, pixel_mm: float, infarcted: bool
) -> Labels:
    axis = (np.arange(size) - (size - 1) / 2) * pixel_mm
    chest = axis[None, None, :] + 1j * axis[None, :, None]
    height = ((np.arange(slices) + 0.5) / slices)[:, None, None]
    taper = np.sqrt(1 - (0.92 * (1 - height)) ** 2)
    tissue = np.zeros((slices, size, size), np.uint8)

    def paint(kind: _Tissue, where: NDArray[np.bool_]) -> None:
        tissue[np.broadcast_to(where, tissue.shape)] = kind

    def ellipse(plane: NDArray[np.complex128], across: float, down: float) -> NDArray[np.float64]:
        return np.hypot(plane.real / across, plane.imag / down)

    body = ellipse(chest, random.uniform(108, 118), random.uniform(98, 112))
    for kind, edge in ((_Tissue.FAT, 1.0), (_Tissue.MUSCLE, 0.93), (_Tissue.LUNG, 0.84)):
        paint(kind, body < edge)
    # The heart's own frame: the LV at 0, and the RV towards -1.
    heart = (chest - complex(*random.uniform((5, -12), (22, 8)))) * np.exp(
        1j * random.normal(0, 0.4)
    )
    paint(_Tissue.LIVER, (ellipse(heart + 25 - 72j, 65, 38) < 1) & (body < 0.84))
    paint(_Tissue.STOMACH, (ellipse(heart - 42 - 55j, 17, 13) < 1) & (body < 0.84))

    cavity_mm, wall_mm = random.uniform(20, 29), random.uniform(7.5, 11)
    radius = ellipse(heart, 1, random.uniform(0.9, 1.1))
    inner = cavity_mm * taper - 4 * (1 - height)
    rv = ellipse(
        (heart + cavity_mm * taper) / taper, random.uniform(30, 40), random.uniform(34, 44)
    )
    paint(_Tissue.FAT, (radius < inner + wall_mm + 3) | (rv < 1.16))
    paint(_Tissue.MUSCLE, rv < 1.08)
    paint(_Tissue.RV, rv < 1)
    paint(_Tissue.MYO, radius < inner + wall_mm)
    sector = np.cos(np.angle(heart) - random.uniform(0, 2 * np.pi)) > random.uniform(0.5, 0.9)
    paint(_Tissue.SCAR, infarcted & sector & (radius < inner + wall_mm * random.uniform(0.4, 1)))
    paint(_Tissue.LV, radius < inner)
    return tissue
