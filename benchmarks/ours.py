"""What is timed inside a process, through lgeseg's Python interfaces."""

import itertools
from pathlib import Path

from lgeseg.analysis.scores import score
from lgeseg.imaging import masks, nifti
from lgeseg.schemas.labels import MSCMRSEG, STRUCTURES

from benchmarks.timing import serve_cases, warm_median


def segment(file: str, where: str, kind: str = "model") -> float:
    from lgeseg import Segmenter

    segmenter, scan = Segmenter(**{kind: where}), nifti.read_scan(Path(file))
    return warm_median(lambda: segmenter.segment(scan.voxels, scan.spacing_mm))


def new_shapes(file: str, model: str) -> float:
    """Each call has a shape that the model has not met."""
    from lgeseg import Segmenter

    segmenter, scan, cut = Segmenter(model), nifti.read_scan(Path(file)), itertools.count(0, 3)
    return warm_median(lambda: segmenter.segment(scan.voxels[:, next(cut) :], scan.spacing_mm))


def scores(predicted: str, true: str) -> float:
    volumes = [nifti.read_volume(Path(file)) for file in (predicted, true)]
    ours, theirs = (masks.to_labels(one.voxels, MSCMRSEG, one.name) for one in volumes)
    return warm_median(lambda: score(ours, theirs, volumes[1].spacing_mm, list(STRUCTURES)))


if __name__ == "__main__":
    serve_cases({"segment": segment, "new_shapes": new_shapes, "scores": scores})
