"""`lgeseg.evaluate`: scores masks, with the same function as the pipeline's Evaluator."""

from pathlib import Path

import nibabel as nib

from lgeseg.analysis.comparison import Tally
from lgeseg.api.arguments import AnyPath, Given, mask_values, path_or_image
from lgeseg.cohorts.pairs import pair_masks
from lgeseg.imaging.inputs import common_grid, read_labels, read_mask
from lgeseg.imaging.mask_files import UnknownValuesError
from lgeseg.results.mask_values import known_values
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.files import write_atomically
from lgeseg.schemas.labels import MaskValues
from lgeseg.schemas.measures import Comparison
from lgeseg.schemas.progress import OnProgress, Progress

_SAY_WHICH = "Say what they are with --predicted-values, for example: myo=1,lv=2,rv=3"


def evaluate(
    predicted: Given,
    true: Given,
    *,
    values: str | MaskValues | None = None,
    predicted_values: str | MaskValues | None = None,
    report: AnyPath | None = None,
    on_progress: OnProgress | None = None,
) -> Comparison:
    """Scores one mask against another, or the masks of one folder against another's.

    Args:
        values: the true masks' values, such as "acdc" or "myo=1,lv=2,rv=3", if nothing else says.
        predicted_values: the predictions' values, if nothing else says and they differ.
        report: an HTML file to write, with the scores and Bland-Altman plots.

    Raises:
        InputError: a mask cannot be read, its values are unknown, or there is nothing to score.
    """
    given = mask_values(predicted_values), mask_values(values)
    pairs = pair_masks(path_or_image(predicted), path_or_image(true))
    if report:
        _require_replaceable(Path(report))
    tally = Tally()
    for done, (name, pair) in enumerate(pairs.by_name.items(), 1):
        _add(tally, name, *pair, *given)
        if on_progress:
            on_progress(Progress(done=done, total=len(pairs.by_name), note=name))
    if misfit := tally.misfit():
        raise InputError(
            f"The predictions' values do not seem to be those of the true masks: {misfit}. "
            + _SAY_WHICH
        )
    comparison = tally.comparison(pairs.unpaired)
    if not comparison.scans:
        raise InputError("There is nothing to score: all of the masks are empty.")
    if report:
        from lgeseg.reports.validation_report import validation_report  # Matplotlib is slow to load

        Path(report).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(report), validation_report(comparison))
    return comparison


def _add(
    tally: Tally,
    name: str,
    predicted: Path | nib.Nifti1Image,
    true: Path | nib.Nifti1Image,
    predicted_values: MaskValues | None,
    values: MaskValues | None,
) -> None:
    reference = read_mask(true)
    grid = common_grid(reference, read_mask(predicted, reference))
    values = values or known_values(true)
    theirs, their_values = read_labels(true, grid, values)
    assumed = False
    try:
        ours, our_values = read_labels(predicted, grid, predicted_values or known_values(predicted))
    except UnknownValuesError:
        assumed = True
        try:
            ours, our_values = read_labels(predicted, grid, values or their_values)
        except InputError as error:
            raise InputError(f"{error} Those are the true mask's values. {_SAY_WHICH}") from None
    tally.add(name, ours, our_values.labelled, theirs, their_values.labelled, grid.spacing_mm)
    if assumed:
        tally.note_overlap(ours, theirs)


def _require_replaceable(report: Path) -> None:
    from lgeseg.reports.pages import is_as_written

    if report.exists() and not (report.is_file() and is_as_written(report.read_bytes())):
        raise InputError(f"{report} exists, and is not a page as lgeseg wrote it. Name a new file.")
