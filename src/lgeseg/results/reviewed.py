"""The results that a person has corrected or accepted, as cases to train on."""

from pathlib import Path

from lgeseg.cohorts.case import Case
from lgeseg.results import legacy
from lgeseg.results.corrections import recorded_scan
from lgeseg.results.folder import ResultsFolder
from lgeseg.results.outputs import Output
from lgeseg.results.review import is_results_folder
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.measures import ScarSource
from lgeseg.schemas.sequence import Sequence

__all__ = ["is_results_folder", "reviewed_cases"]


def reviewed_cases(folder: Path) -> list[Case]:
    """It goes by the masks as they are now, and writes nothing.

    Raises:
        InputError: no result has been reviewed, or the scan of one cannot be found.
    """
    results, cases, problems = ResultsFolder(folder.absolute()), [], []
    for record in results.records():
        now = results.digests(record.name)
        corrected = record.corrections(now)
        if Output.MASK not in now or not (corrected or record.accepted):
            continue
        try:
            if not recorded_scan(record) or not record.source:
                raise InputError(f"The scan of {record.name} is not known. {_attach(folder)}")
        except InputError as error:
            problems.append(str(error))
            continue
        # Beside a corrected wall, the model's own scar would be a truth that only it could match.
        trusted = {ScarSource.MASK} if corrected else {ScarSource.MASK, ScarSource.MODEL}
        scar_is_label = bool(corrected - {Output.MASK}) or record.scar_source in trusted
        mask = Output.MASK.path(results.root, record.name)
        cases.append(
            Case(
                record.name,
                Sequence.LGE,
                record.source,
                mask,
                record.mask_values,
                findings_beside=scar_is_label,
            )
        )
    if problems:
        raise InputError("\n".join(problems))
    if not cases:
        advice = "Correct some masks, or accept some results with `lgeseg accept`."
        if legacy.names_without_record(results):
            advice = f"Its masks do not know their scans. {_attach(folder)}"
        raise InputError(f"{folder} holds no reviewed result to train on. {advice}")
    return cases


def _attach(folder: Path) -> str:
    return f"Run predict on the scans with --out {folder}, which keeps the masks."
