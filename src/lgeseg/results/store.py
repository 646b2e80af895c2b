"""Adds a scan's result to a folder, without losing anything that is there."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from lgeseg.analysis.scores import score
from lgeseg.imaging.inputs import read_labels
from lgeseg.results import legacy
from lgeseg.results.corrections import is_stale, remeasure, with_choice
from lgeseg.results.folder import ResultsFolder
from lgeseg.results.outputs import Output
from lgeseg.results.record import Provenance, Record, ScarChoice
from lgeseg.results.result import Action, Result
from lgeseg.results.scan import Scan
from lgeseg.results.table import read_table
from lgeseg.results.writing import Draft, write_new
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.evaluation import MEAN_DICE
from lgeseg.schemas.labels import STRUCTURES, MaskValues

# A mask with no record is taken for a scan's own if it agrees this well with the model's.
_SAME_HEART_DICE = 0.7


class Store:
    def __init__(self, root: Path, overwrite: bool = False) -> None:
        """Refuses, before any work is done, a folder whose table it could not keep."""
        self.folder, self._overwrite = ResultsFolder(root), overwrite
        self._rows = read_table(root).without_record()
        self._names: dict[str, list[str]] = defaultdict(list)
        for record in self.folder.records():
            self._names[record.scan_digest].append(record.name)

    def needs_draft(self, scan: Scan, provenance: Provenance) -> bool:
        """A forecast, so that the model can run while another result is being written."""
        record = self._find(scan, provenance)
        return not record or not (self._is_kept(record) or self._is_done(record, provenance))

    def add(self, scan: Scan, provenance: Provenance, draft: Callable[[], Draft]) -> Result:
        with self.folder.lock:
            record = self._find(scan, provenance) or self._claim(scan, provenance, draft)
            if self._is_kept(record):
                return self._keep(record, scan)
            if self._is_done(record, provenance):
                record = self._relinked(record, scan)
                return Result.of(record, self.folder.root, Action.SKIPPED, "already done")
            remark = self._replacing(record, provenance)
            new = write_new(self.folder, record, scan, provenance, draft())
        self._names[scan.digest].append(new.name)
        if remark:
            return Result.of(new, self.folder.root, Action.REPLACED, remark)
        renamed = f"named apart from another {scan.name}" if new.name != scan.name else ""
        return Result.of(new, self.folder.root, Action.MADE, renamed)

    def attach(
        self, scan: Scan, name: str, values: MaskValues | None, choice: ScarChoice
    ) -> Result | None:
        """Updates the result `name` as this scan's. None if it is known to be another's."""
        with self.folder.lock:
            record = self.folder.record(name) or self._inherit(name, values)
            if record.name != name or record.scan_digest not in ("", scan.digest):
                return None
            chosen = with_choice(record, choice)
            return self._keep(chosen, scan, values, again=chosen != record)

    def _find(self, scan: Scan, provenance: Provenance) -> Record | None:
        records = (self.folder.record(name) for name in self._names.get(scan.digest, ()))
        return next((r for r in records if r and _is_same_result(r, scan, provenance)), None)

    def _claim(self, scan: Scan, provenance: Provenance, draft: Callable[[], Draft]) -> Record:
        """The record to go on from, under the first name that is free or already this scan's."""
        namesake = self.folder.record(scan.name)
        for name in scan.names(bool(namesake and scan.lies_with(namesake))):
            record = self.folder.record(name)
            if record and record.scan_digest:
                if _is_same_result(record, scan, provenance):  # from a call beside this one
                    return record
            elif record or self._is_taken(name):
                if provenance.maker == "model" and self._is_of(scan, name, draft()):
                    return record or self._inherit(name, draft().values)
            else:
                return Record(
                    name=name, provenance=provenance, mask_table=tuple(draft().values.table)
                )
        raise AssertionError

    def _is_taken(self, name: str) -> bool:
        paths = (o.path(self.folder.root, name) for o in Output if o is not Output.REMOTE)
        return any(path.exists() or path.is_symlink() for path in paths)

    def _is_of(self, scan: Scan, name: str, draft: Draft) -> bool:
        """Whether a result that does not know its scan is this one's, and not a namesake's."""
        if not self.folder.has_own_report(name):
            return False
        mask = Output.MASK.path(self.folder.root, name)
        try:
            labels, values = read_labels(mask, scan.volume, draft.values, False)
        except InputError:
            return False
        shared = [s for s in STRUCTURES if s in values.labelled and s in draft.labelled]
        scores = score(draft.labels, labels, scan.volume.spacing_mm, shared)
        return scores.get(MEAN_DICE, 1) >= _SAME_HEART_DICE

    def _inherit(self, name: str, values: MaskValues | None) -> Record:
        return legacy.inherit(self.folder, name, self._rows.get(name, {}), values)

    def _is_kept(self, record: Record) -> bool:
        now = self.folder.digests(record.name)
        reviewed = record.edited(now) or (record.accepted and Output.MASK in now)
        return bool(reviewed) and not self._overwrite

    def _is_done(self, record: Record, provenance: Provenance) -> bool:
        same = record.provenance == provenance and not self._overwrite
        return same and not is_stale(self.folder, record)

    def _keep(
        self, record: Record, scan: Scan, values: MaskValues | None = None, again: bool = False
    ) -> Result:
        if not (mask := Output.MASK.path(self.folder.root, record.name)).exists():
            raise InputError(
                f"{mask} has gone, but a scar or MVO mask that was edited with it is still there. "
                "Put the one back, or remove the other."
            )
        if again or not record.source or is_stale(self.folder, record):
            known = {"scan_name": scan.name, "scan_digest": scan.digest, "source": scan.source}
            record = remeasure(self.folder, record.model_copy(update=known), scan, values)
        record = self._relinked(record, scan)
        remark = f"kept, as it is {record.review}"
        if not record.written.get(Output.MASK):
            remark = "kept, as lgeseg has no record of writing it"
        return Result.of(record, self.folder.root, Action.KEPT, remark)

    def _relinked(self, record: Record, scan: Scan) -> Record:
        """The scan may have moved."""
        if scan.source and record.source != scan.source:
            record = record.model_copy(update={"source": scan.source})
            self.folder.save(record)
        return record

    def _replacing(self, record: Record, provenance: Provenance) -> str:
        old = record.provenance
        if record.edited(self.folder.digests(record.name)):
            return "replaced a corrected result"
        if not record.measures:
            return ""
        if old.digest != provenance.digest:
            return f"replaced the result of {old.model}"
        if old.version != provenance.version:
            return f"replaced the result of lgeseg {old.version}"
        if old != provenance:
            return f"replaced the result with scar from {record.measures.scar_method}"
        return "made again"


def _is_same_result(record: Record, scan: Scan, provenance: Provenance) -> bool:
    """A scan has one result from a model, and one for each mask that the user gives."""
    return scan.made(record) and record.provenance.mask_path == provenance.mask_path
