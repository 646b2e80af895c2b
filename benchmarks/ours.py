"""What is timed inside a process, through lgeseg's Python interfaces."""

import itertools
import tempfile
import time
from pathlib import Path

import lgeseg
from lgeseg import Segmenter
from lgeseg.analysis.scores import score
from lgeseg.imaging import masks, nifti
from lgeseg.schemas.labels import MSCMRSEG, STRUCTURES

from benchmarks.timing import serve_cases, warm_median


def segment(file: str, where: str, kind: str = "model") -> float:
    segmenter, scan = Segmenter(**{kind: where}), nifti.read_scan(Path(file))
    return warm_median(lambda: segmenter.segment(scan.voxels, scan.spacing_mm))


def segment_each(folder: str, model: str) -> float:
    segmenter, scans = Segmenter(model), [*map(nifti.read_scan, Path(folder).iterdir())]
    segmenter.segment(scans[0].voxels, scans[0].spacing_mm)
    began = time.perf_counter()
    for scan in scans:
        segmenter.segment(scan.voxels, scan.spacing_mm)
    return (time.perf_counter() - began) / len(scans)


def predict(folder: str, where: str, kind: str = "model") -> float:
    """For each scan of the folder, once one has warmed everything up."""
    segmenter = Segmenter(**{kind: where})
    with tempfile.TemporaryDirectory() as out:
        lgeseg.predict(min(Path(folder).iterdir()), Path(out, "one"), model=segmenter)
        began = time.perf_counter()
        batch = lgeseg.predict(folder, Path(out, "all"), model=segmenter)
        seconds = time.perf_counter() - began
    batch.require_complete()
    return seconds / len(batch.results)


def new_shapes(file: str, model: str) -> float:
    """Each call has a shape that the model has not met."""
    segmenter, scan, cut = Segmenter(model), nifti.read_scan(Path(file)), itertools.count(0, 3)
    return warm_median(lambda: segmenter.segment(scan.voxels[:, next(cut) :], scan.spacing_mm))


def scores(predicted: str, true: str) -> float:
    volumes = [nifti.read_volume(Path(file)) for file in (predicted, true)]
    ours, theirs = (masks.to_labels(one.voxels, MSCMRSEG, one.name) for one in volumes)
    return warm_median(lambda: score(ours, theirs, volumes[1].spacing_mm, list(STRUCTURES)))


if __name__ == "__main__":
    serve_cases(
        {case.__name__: case for case in (segment, segment_each, predict, new_shapes, scores)}
    )
