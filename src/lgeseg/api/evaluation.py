"""Scores mask files, with the same function as the pipeline's Evaluator."""

from pathlib import Path

from lgeseg.analysis.scores import score
from lgeseg.cohorts.pairs import values_of
from lgeseg.imaging import masks, nifti
from lgeseg.imaging.volume import align
from lgeseg.schemas.evaluation import Scores
from lgeseg.schemas.labels import MaskValues


def compare_files(
    predicted: Path,
    true: Path,
    values: MaskValues | None = None,
    predicted_values: MaskValues | None = None,
) -> Scores:
    """A prediction that does not hold MS-CMRSeg's values is taken to hold the true mask's."""
    reference = nifti.read_volume(true)
    theirs = masks.whole_numbers(reference.voxels, str(true))
    ours = masks.whole_numbers(align(nifti.read_volume(predicted), reference), str(predicted))
    values = values or values_of(true, theirs)
    predicted_values = predicted_values or masks.evident_values(ours) or values
    return score(
        masks.to_labels(ours, predicted_values, str(predicted)),
        masks.to_labels(theirs, values, str(true)),
        reference.spacing_mm,
        values.labelled,
    )
