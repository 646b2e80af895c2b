"""Takes in what a person has done in a results folder: corrections, and acceptances."""

from collections.abc import Callable, Sequence
from pathlib import Path

from lgeseg.imaging.inputs import is_volume_file, stem
from lgeseg.results import legacy
from lgeseg.results.corrections import is_stale, recorded_scan, remeasure, with_choice
from lgeseg.results.folder import RECORDS, ResultsFolder
from lgeseg.results.outputs import MASKS, Output
from lgeseg.results.overview import publish
from lgeseg.results.record import Failure, Record, ScarChoice
from lgeseg.results.result import Action, Batch, Result
from lgeseg.results.table import read_table
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import MaskValues
from lgeseg.schemas.progress import OnProgress, Progress


def is_results_folder(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    return (folder / RECORDS).is_dir() or bool(legacy.names_without_record(ResultsFolder(folder)))


def update_folder(
    root: Path, choice: ScarChoice, values: MaskValues | None, on_progress: OnProgress | None
) -> Batch:
    """Measures again each result whose masks have changed, or to which `choice` is new.

    `values` are for masks that have no record, or that an editor has given other values.
    """
    folder = _opened(root)
    rows = read_table(root).without_record()

    def update(name: str) -> Record | None:
        record = folder.record(name)
        if not record:
            record = legacy.inherit(folder, name, rows.get(name, {}), values)
            if record.inherited and not choice.rule:
                return None
        elif not _needs_measuring(folder, record, choice):
            return None
        return remeasure(folder, with_choice(record, choice), recorded_scan(record), values)

    names = _names(folder)
    batch = _each(folder, names, update, on_progress)
    batch.notes += _stray_masks(root, set(names))
    return batch


def _needs_measuring(folder: ResultsFolder, record: Record, choice: ScarChoice) -> bool:
    if not Output.MASK.path(folder.root, record.name).exists():
        return False
    if not record.measures:  # `predict` was stopped, and the masks may be an earlier model's
        return bool(record.edited(folder.digests(record.name)))
    return record != with_choice(record, choice) or is_stale(folder, record)


def accept_results(root: Path, names: Sequence[str], accepted: bool) -> Batch:
    folder = _opened(root)
    rows, known = read_table(root).without_record(), set(_names(folder))
    chosen = {given: given if given in known else _result_of(Path(given).name) for given in names}
    if unknown := [given for given, name in chosen.items() if name not in known]:
        raise InputError(f"{root} has no result called {', '.join(unknown)}.")

    def accept(name: str) -> Record:
        record = folder.record(name) or legacy.inherit(folder, name, rows.get(name, {}), None)
        if record.pending and not record.measures:
            raise InputError(f"{name} was left half written. Run predict on its scan again.")
        marked = record.model_copy(update={"accepted": accepted})
        return remeasure(folder, marked, recorded_scan(record))

    return _each(folder, list(dict.fromkeys(chosen.values())), accept, None)


def _opened(root: Path) -> ResultsFolder:
    if not is_results_folder(root):
        raise InputError(f"{root} is not a results folder. To measure a scan, give its mask too.")
    return ResultsFolder(root)


def _names(folder: ResultsFolder) -> list[str]:
    return [record.name for record in folder.records()] + legacy.names_without_record(folder)


def _each(
    folder: ResultsFolder,
    names: Sequence[str],
    change: Callable[[str], Record | None],
    on_progress: OnProgress | None,
) -> Batch:
    batch = Batch(folder.root)
    try:
        for done, name in enumerate(names, 1):
            note = ""
            try:
                with folder.lock:
                    record = change(name)
            except Exception as error:  # one mask that was saved wrongly holds up no other
                mask = Output.MASK.path(folder.root.absolute(), name)
                batch.failures.append(Failure.of(name, str(mask), error))
            else:
                if record:
                    batch.results.append(Result.of(record, folder.root, Action.UPDATED))
                    note = str(batch.results[-1])
            if on_progress:
                on_progress(Progress(done=done, total=len(names), note=note))
    finally:
        masks = [Output.MASK.path(folder.root, name) for name in names]
        folder.note_failures(masks, batch.failures)
        batch.notes += publish(folder)
    return batch


def _result_of(file: str) -> str:
    return next((file.removesuffix(output) for output in Output if file.endswith(output)), file)


def _stray_masks(root: Path, names: set[str]) -> list[str]:
    """An editor offers its own format and name, and a correction saved so would go unnoticed."""
    notes = []
    for path in sorted(path for path in root.iterdir() if is_volume_file(path)):
        for output in MASKS:
            name, ending, _ = path.name.rpartition(stem(Path(output)))
            meant = output.path(root, name)
            if ending and name in names and _result_of(path.name) not in names:
                if not meant.exists() or path.stat().st_mtime > meant.stat().st_mtime:
                    notes.append(f"{path} is not read. If it is a correction, save it as {meant}.")
                break
    return notes
