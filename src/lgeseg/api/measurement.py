"""`lgeseg.measure`: the measures of one mask, or of a results folder's edited ones."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import overload

import nibabel as nib

from lgeseg.api.arguments import AnyPath, Given, mask_values, path_or_image, scar_choice
from lgeseg.imaging.inputs import find_scan
from lgeseg.results.corrections import read_draft
from lgeseg.results.mask_values import known_values
from lgeseg.results.outputs import Output
from lgeseg.results.overview import publish
from lgeseg.results.record import Provenance, ScarChoice
from lgeseg.results.result import Action, Batch
from lgeseg.results.review import update_folder
from lgeseg.results.scan import Scan
from lgeseg.results.store import Store
from lgeseg.results.writing import Draft, measure_draft, read_region
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import MaskValues
from lgeseg.schemas.measures import Measures, ScarSource
from lgeseg.schemas.progress import OnProgress


@overload
def measure(
    scan: AnyPath,
    *,
    values: str | MaskValues | None = None,
    scar: str | None = None,
    sd: float | None = None,
    on_progress: OnProgress | None = None,
) -> Batch: ...


@overload
def measure(
    scan: Given,
    mask: Given,
    *,
    out: AnyPath | None = None,
    values: str | MaskValues | None = None,
    scar: str | None = None,
    sd: float | None = None,
    remote: Given | None = None,
    series: int | None = None,
    phase: int | None = None,
) -> Measures: ...


def measure(
    scan: Given,
    mask: Given | None = None,
    *,
    out: AnyPath | None = None,
    values: str | MaskValues | None = None,
    scar: str | None = None,
    sd: float | None = None,
    remote: Given | None = None,
    series: int | None = None,
    phase: int | None = None,
    on_progress: OnProgress | None = None,
) -> Measures | Batch:
    """Measures a mask of a scan. Given a results folder alone, brings that up to date with its
    edited masks, and returns the results that changed.

    Args:
        out: a results folder, to keep the result and its report in.
        values: the mask's values, such as "acdc" or "myo=1,lv=2,rv=3", if nothing else says.
        scar: "anchored", "fwhm" or "nsd", to take scar from that rule and not from the mask.
        sd: the n of the nsd rule.
        remote: a mask of healthy muscle, for the nsd and fwhm rules.
        series, phase: which to take, where the scan has several.

    Raises:
        InputError: a file cannot be read, or the mask does not fit the scan.
    """
    source, choice, given = path_or_image(scan), scar_choice(scar, sd), mask_values(values)
    if mask is None:
        if not isinstance(source, Path) or any(o is not None for o in (out, remote, series, phase)):
            raise InputError("Give a scan and its mask, or else a results folder alone.")
        return update_folder(source, choice, given, on_progress)

    own = Scan(find_scan(source, series, phase) if isinstance(source, Path) else source)
    labels = path_or_image(mask)
    given = given or known_values(labels)
    draft = read_draft(labels, own.volume, given)
    if remote is not None:
        draft = replace(draft, remote=read_region(path_or_image(remote), own.volume))
    place = str(labels.resolve()) if isinstance(labels, Path) else _digest(draft)
    provenance = Provenance(maker="mask", digest=_digest(draft), mask_path=place, scar=choice)
    if out is None:
        return _unsaved(own, draft, choice)

    store, result = Store(Path(out)), None
    if name := _name_in(store.folder.root, labels):
        if remote is not None:
            drawn = Output.REMOTE.path(store.folder.root, name)
            raise InputError(
                f"For a mask in the results folder, save the remote region as {drawn}."
            )
        result = store.attach(own, name, given, choice)
    result = result or store.add(own, provenance, lambda: draft)
    found, notes = result.measures, publish(store.folder)
    if result.action is Action.KEPT and not name:  # what it measures is not this mask
        found = _unsaved(own, draft, choice)
        notes.append(f"{result.mask} is {result.remark}, so these measures are not saved")
    elif result.name not in (name, own.name):
        notes.append(f"saved as {result.name}, since the folder has another {own.name}")
    return found.model_copy(update={"notes": found.notes + notes})


def _unsaved(scan: Scan, draft: Draft, choice: ScarChoice) -> Measures:
    measures, _, _ = measure_draft(scan.volume, draft, choice, ScarSource.MASK)
    scan.annotate(measures)
    return measures


def _name_in(folder: Path, mask: Path | nib.Nifti1Image) -> str:
    """The name of the result that `mask` is the mask of, if it lies where one would."""
    if not isinstance(mask, Path) or mask.parent.resolve() != folder.resolve():
        return ""
    return mask.name.removesuffix(Output.MASK) if mask.name.endswith(Output.MASK) else ""


def _digest(draft: Draft) -> str:
    hashed = hashlib.sha256(draft.labels.tobytes() + bytes(sorted(draft.labelled)))
    hashed.update(b"" if draft.remote is None else draft.remote.tobytes())
    return hashed.hexdigest()
