"""For tests of results folders: a model that needs no training, and a person's edits."""

import csv
import shutil

import nibabel as nib
import numpy as np
from scipy import ndimage

from lgeseg.cohorts.phantom import make_phantom
from lgeseg.schemas.labels import FINDINGS, MSCMRSEG, STRUCTURES, Label, limited_to
from lgeseg.schemas.model_card import ModelCard
from lgeseg.schemas.sequence import Sequence
from lgeseg.serving.segmenter import Prediction, Segmenter

from exports import heart

PHANTOMS = {patient: make_phantom(patient, Sequence.LGE) for patient in range(1, 6)}
CONFIDENCE = {1: 0.95, 2: 0.7, 3: 0.97, 4: 0.91, 5: 0.93}


class Oracle(Segmenter):
    """Knows the labels of `cohort`'s scans, whose scar's core it calls MVO, and of `heart`'s."""

    card = None

    def __init__(self, fingerprint="first", findings=FINDINGS, values=MSCMRSEG, **card):
        self.card = ModelCard(
            fingerprint=fingerprint, recipe={}, mask_values=values, findings=findings, **card
        )
        self.calls = 0

    def segment(self, image, spacing_mm):
        self.calls += 1
        for patient in PHANTOMS:
            if np.array_equal(image, (small := heart(patient)).voxels):
                structures, scar = limited_to(small.labels, STRUCTURES), small.labels == Label.Scar
                return Prediction(structures, 0.95, MSCMRSEG, scar, np.zeros_like(scar), 0.9)
        [patient] = [p for p, one in PHANTOMS.items() if np.allclose(one.image, image, atol=2)]
        true, findings = PHANTOMS[patient], {}
        if self.card.findings:
            core = ndimage.binary_erosion(true.scar, np.ones((1, 3, 3)))
            findings = {"scar": true.scar, "mvo": core, "scar_confidence": 0.9}
        return Prediction(true.labels, CONFIDENCE[patient], self.card.mask_values, **findings)


def scan_of(cohort, patient, copy=None):
    scan = cohort / f"c0t2lge/patient{patient}_LGE.nii.gz"
    if copy:
        copy.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(scan, copy) if copy else scan


def voxels(path):
    return np.asanyarray(nib.load(path).dataobj)


def edit(path, change=lambda mask: mask * (np.arange(mask.shape[2]) > 1)):
    """By default, it erases the two apical slices. Returns the file's new content."""
    image = nib.load(path)
    nib.Nifti1Image(change(voxels(path)).astype(np.int16), image.affine).to_filename(path)
    return path.read_bytes()


def rows(folder):
    with (folder / "measurements.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["scan"]: row for row in csv.DictReader(file)}


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "lock")
    return {str(p.relative_to(folder)): (p.stat().st_mtime_ns, p.read_bytes()) for p in files}


def changed_since(before, folder):
    now = snapshot(folder)
    return {name for name in now | before if now.get(name) != before.get(name)}
