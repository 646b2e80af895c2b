"""`lgeseg.predict`: from scans to a results folder."""

import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path

from lgeseg.api.arguments import AnyPath, Given, paths_or_images, scar_choice
from lgeseg.imaging.inputs import Search, find_scans
from lgeseg.results.overview import publish
from lgeseg.results.record import Failure, Provenance, ScarChoice
from lgeseg.results.result import Batch, Result
from lgeseg.results.scan import Scan, tell_namesakes_apart
from lgeseg.results.store import Store
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.progress import OnProgress, Progress
from lgeseg.serving.segmenter import Segmenter

LOADING = "Loading the model"
SEGMENTING = "Segmenting"
# So that a long batch can be reviewed while it runs.
_PUBLISH_EVERY_S = 30


def predict(
    scans: Given | Iterable[Given],
    out: AnyPath,
    *,
    model: AnyPath | Segmenter | None = None,
    server: str | None = None,
    version: int | None = None,
    tls: bool | AnyPath = False,
    timeout_s: float = 120.0,
    scar: str | None = None,
    sd: float | None = None,
    series: int | None = None,
    phase: int | None = None,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
) -> Batch:
    """Segments and measures scans. It skips what is done, and goes on past a scan that fails.

    Args:
        scans: scan files, DICOM series, folders that hold them at any depth, or nibabel images.
        out: the results folder.
        model: a run folder, a SavedModel or a `Segmenter`; by default, the ready model.
        server, version, tls, timeout_s: as for `Segmenter`, instead of a model.
        scar: "anchored", "fwhm" or "nsd", to take scar from that rule and not from the model.
        sd: the n of the nsd rule.
        series, phase: which to take, where a scan has several.
        overwrite: make every result again, even one that a person has corrected or accepted.
        on_progress: called as each stage begins, and after each scan.

    Raises:
        InputError: the arguments are wrong, or no scan gave a result.
        LgesegError: the server cannot be reached. What was done is kept.
    """
    choice, report = scar_choice(scar, sd), on_progress or (lambda _: None)
    store = Store(Path(out), overwrite)
    given = paths_or_images(scans)
    paths = [one for one in given if isinstance(one, Path)]
    search = find_scans(paths, series, phase, on_progress) if paths else Search()
    found = [Scan(one) for one in (*search.scans, *given) if not isinstance(one, Path)]
    if not found:
        reasons = search.undecided or search.without_lge or search.passed_over
        raise InputError("\n".join(map(str, reasons)) or "No scan was given.")
    tell_namesakes_apart(found)

    report(Progress(LOADING))
    if not isinstance(model, Segmenter):
        model = Segmenter(model, server=server, version=version, tls=tls, timeout_s=timeout_s)
    elif server:
        raise InputError("Give either a model or a server, not both.")
    batch = Batch(store.folder.root, licence=model.card.licence)
    batch.passed_over = [str(remark) for remark in search.passed_over]
    batch.without_lge = [str(remark) for remark in search.without_lge]
    batch.failures = [
        Failure(name=one.subject or one.path.name, place=str(one.path.absolute()), reason=str(one))
        for one in search.undecided
    ]
    report(Progress(SEGMENTING, total=len(found)))
    _Run(store, model, choice, batch, paths, report).work_through(found)
    if not batch.results:
        batch.require_complete()
    return batch


class _Run:
    """One scan is measured and saved while the next is read and segmented."""

    def __init__(
        self,
        store: Store,
        segmenter: Segmenter,
        choice: ScarChoice,
        batch: Batch,
        searched: list[Path],
        report: OnProgress,
    ) -> None:
        self._store, self._segmenter, self._choice = store, segmenter, choice
        self._batch, self._searched, self._report = batch, searched, report
        self._published = time.monotonic()

    def work_through(self, scans: list[Scan]) -> None:
        waiting: list[tuple[int, Scan, Future[Result]]] = []
        with ThreadPoolExecutor(1) as saver:
            try:
                for number, scan in enumerate(scans, 1):
                    waiting.append((number, scan, self._begin(scan, saver)))
                    if len(waiting) > 1:
                        self._finish(*waiting.pop(0), len(scans))
            finally:
                for last in waiting:
                    self._finish(*last, len(scans))
                self._publish()

    def _begin(self, scan: Scan, saver: ThreadPoolExecutor) -> Future[Result]:
        # A server may change its model during a batch. One that has gone ends the batch.
        card = self._segmenter.card
        provenance = Provenance.of_model(card, self._choice)
        draft = cache(lambda: self._segmenter.draft(scan.volume, card))
        try:
            if self._store.needs_draft(scan, provenance):
                draft()
        except Exception as error:
            failed: Future[Result] = Future()
            failed.set_exception(error)
            return failed
        return saver.submit(self._store.add, scan, provenance, draft)

    def _finish(self, number: int, scan: Scan, saving: Future[Result], total: int) -> None:
        try:
            self._batch.results.append(result := saving.result())
            note = str(result)
        except Exception as error:  # whatever it is, it need not be the next scan's fate
            self._batch.failures.append(Failure.of(scan.name, str(scan), error))
            note = f"{scan} failed"
        scan.release()
        self._report(Progress(done=number, total=total, note=note))
        if time.monotonic() - self._published > _PUBLISH_EVERY_S:
            self._publish()

    def _publish(self) -> None:
        self._store.folder.note_failures(self._searched, self._batch.failures)
        self._batch.notes = publish(self._store.folder)
        self._published = time.monotonic()
