"""Checks a model on the real scans in LGESEG_DATA, beyond what its own run reports."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from lgeseg import Segmenter
from lgeseg.analysis.measures import measure
from lgeseg.analysis.scores import average, bounding_box, score
from lgeseg.cohorts.case import Case
from lgeseg.cohorts.cohort import find_cohort
from lgeseg.imaging.volume import Volume
from lgeseg.schemas.evaluation import Scores
from lgeseg.schemas.labels import STRUCTURES, Label, Labels, limited_to
from lgeseg.schemas.measures import SIZES, ScarRule, ScarSource
from lgeseg.schemas.sequence import Sequence

from benchmarks.inputs import Inputs

ALL = list(STRUCTURES)
Change = Callable[[np.ndarray, Labels], np.ndarray]


def _cropped(voxels: np.ndarray, true: Labels) -> np.ndarray:
    _, *box = bounding_box(true > 0)
    return voxels[:, *(slice(max(span.start - 7, 0), span.stop + 7) for span in box)]


# Each is applied to the scan and to its mask.
_MOVES: dict[str, Change] = {
    "turned by 90 degrees": lambda v, _: np.rot90(v, 1, (1, 2)),
    "turned by 140 degrees": lambda v, _: ndimage.rotate(
        v, 140, (1, 2), order=int(v.dtype.kind == "f")
    ),
    "mirrored": lambda v, _: v[:, :, ::-1],
    "slices reversed": lambda v, _: v[::-1],
    "shifted": lambda v, _: np.pad(v[:, 70:], ((0, 0), (0, 70), (111, 0))),
    "cropped to 7 pixels around the heart": _cropped,
}


def moved(segmenter: Segmenter) -> None:
    """How Dice changes when a scan is stored another way."""
    changes = {name: [] for name in _MOVES}
    for scan, true in _test_scans():
        before = _dice(segmenter, scan, true)
        for name, move in _MOVES.items():
            after = _dice(
                segmenter, replace(scan, voxels=move(scan.voxels, true)), move(true, true)
            )
            changes[name].append(after - before)
    for name, own in changes.items():
        print(f"{name}: mean {np.mean(own):+.4f}, largest {max(own, key=abs):+.4f}")


def mscmrseg(segmenter: Segmenter) -> None:
    """All labelled LGE scans, and the test patients among them."""
    tested = {case.patient for case in Inputs(Path(), None).cases}
    scans = {}
    for case in _cases("mscmrseg"):
        scan, true, _ = case.read()
        found = segmenter.segment(scan.voxels, scan.spacing_mm)
        scans[case.patient] = score(found.labels, true, scan.spacing_mm, ALL)
    for title, own in (("all", [*scans.values()]), ("test", [scans[name] for name in tested])):
        _show(f"{len(own)} {title} patients", own, "dice/", "hd/")
        print(f"  the worst: {min(scores['dice/mean'] for scores in own):.3f}")
        for size in (size for size in SIZES if SIZES[size] in ALL):
            errors = np.array([s[f"{size}/predicted"] / s[f"{size}/true"] - 1 for s in own])
            print(f"  {size}: {np.abs(errors).mean():.1%} off, bias {errors.mean():+.1%}")


def emidec(segmenter: Segmenter) -> None:
    """The scar protocol's test cases: the model's scar, and each rule's in both walls."""
    scans: dict[str, list[Scores]] = {}
    for case in _cases("emidec")[::4]:
        scan, true, values = case.read()
        found, wall = segmenter.segment(scan.voxels, scan.spacing_mm), limited_to(true, ALL)
        answers = {"the model": found.nested, "no scar at all": wall}
        for whose, labels in (("the expert's", wall), ("the model's", found.labels)):
            for rule in ScarRule:
                scar = measure(scan, labels, [Label.Myo, Label.LV], rule)[1]
                marked = labels if scar is None else np.where(scar, np.uint8(Label.Scar), labels)
                answers[f"{rule} in {whose} wall"] = marked
        for name, labels in answers.items():
            scans.setdefault(name, []).append(score(labels, true, scan.spacing_mm, values.labelled))
    for name, own in scans.items():
        _show(name, own, "dice", "burden", "diagnosis")


def flags(segmenter: Segmenter) -> None:
    """How often good, spoilt and heartless scans are flagged."""
    random, raised = np.random.default_rng(0), {}

    def look(scan: Volume, voxels: np.ndarray, true: Labels) -> tuple[float, bool]:
        found = segmenter.segment(voxels, scan.spacing_mm)
        measures, _ = measure(
            replace(scan, voxels=voxels),
            found.nested,
            ALL if found.scar is None else list(Label),
            confidence=found.confidence,
            labelled_by=ScarSource.MODEL,
            scar_confidence=found.scar_confidence,
        )
        # Two empty masks have no Dice.
        dice = score(found.labels, true, scan.spacing_mm, ALL).get("dice/mean", np.nan)
        return dice, bool(measures.flags)

    spoilers = {
        "noisy": lambda v, level: v + random.normal(0, 0.5 * level * v.std(), v.shape),
        "blurred": lambda v, level: ndimage.gaussian_filter(v, (0, 2 * level, 2 * level)),
        "ghosted": lambda v, level: v + 0.3 * level * np.roll(v, 45, axis=2),
    }
    for scan, true in _test_scans():
        _, rows, _ = bounding_box(true > 0)
        beside = max(np.s_[: rows.start - 5], np.s_[rows.stop + 5 :], key=lambda s: true[:, s].size)
        cases = {
            "as they are": (scan.voxels, true),
            "noise alone": (random.rayleigh(size=true.shape), true),
            "the body beside the heart": (scan.voxels[:, beside], true[:, beside]),
        }
        for name, (voxels, labels) in cases.items():
            raised.setdefault(name, []).append(look(scan, voxels, labels)[1])
        for name, spoil in spoilers.items():
            tries = (look(scan, spoil(scan.voxels, 1.4**step), true) for step in range(1, 12))
            flagged = next(flagged for dice, flagged in tries if dice < 0.6)
            raised.setdefault(f"{name} until Dice is under 0.6", []).append(flagged)
    for file in ("anatomical.nii", "example4d.nii.gz", "functional.nii"):
        image = nib.load(Path(nib.__file__).parent / "tests/data" / file)
        voxels = image.get_fdata().reshape(*image.shape[:3], -1)[..., 0].T
        brain = Volume(voxels, image.header.get_zooms()[2::-1], None, False, file)
        flagged = look(brain, voxels, np.zeros(voxels.shape, np.uint8))[1]
        raised.setdefault("nibabel's sample brains", []).append(flagged)
    for name, own in raised.items():
        print(f"{name}: {sum(own)} of {len(own)} flagged")


def _show(title: str, scans: list[Scores], *metrics: str) -> None:
    means = average(scans)
    print(f"{title}:", ", ".join(f"{n} {means[n]:.3f}" for n in means if n.startswith(metrics)))


def _cases(name: str) -> list[Case]:
    cases = find_cohort([Path(os.environ["LGESEG_DATA"], name)], {}).cases
    return [case for case in cases if case.mask and case.sequence is Sequence.LGE]


def _test_scans() -> Iterator[tuple[Volume, Labels]]:
    return (case.read()[:2] for case in Inputs(Path(), None).cases)


def _dice(segmenter: Segmenter, scan: Volume, true: Labels) -> float:
    found = segmenter.segment(scan.voxels, scan.spacing_mm).labels
    return score(found, true, scan.spacing_mm, ALL)["dice/mean"]


if __name__ == "__main__":
    if "LGESEG_DATA" not in os.environ:
        sys.exit("Set LGESEG_DATA to the folder that holds mscmrseg and emidec.")
    checks = {check.__name__: check for check in (mscmrseg, emidec, moved, flags)}
    model, *chosen = sys.argv[1:]
    segmenter = Segmenter(None if model == "ready" else model)
    for check in chosen or checks:
        checks[check](segmenter)
