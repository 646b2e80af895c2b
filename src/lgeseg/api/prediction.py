"""`lgeseg predict` and `lgeseg measure`: from scans to masks, measures and reports."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lgeseg.analysis.measures import measure
from lgeseg.cli import terminal
from lgeseg.cli.loading import uncollected
from lgeseg.cohorts.pairs import values_of
from lgeseg.imaging import masks, nifti
from lgeseg.imaging.inputs import find_scans, read_scan
from lgeseg.imaging.volume import align
from lgeseg.reports.scan_report import scan_report
from lgeseg.results.outputs import Output, require_no_clash, scan_name, write_labels
from lgeseg.results.table import MeasurementTable
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.files import write_atomically
from lgeseg.schemas.labels import Labels, MaskValues, Region
from lgeseg.schemas.measures import Measures, ScarRule

if TYPE_CHECKING:
    from lgeseg.serving.segmenter import Prediction

# Of a DICOM folder: the series and the phase.
Choice = tuple[int | None, int | None]


def predict_files(
    sources: Sequence[Path], out: Path, choice: Choice, rule: ScarRule, **model: Any
) -> None:
    """`model` is `Segmenter`'s arguments. One bad scan does not stop the rest."""
    paths, passed_over = find_scans(sources)
    require_no_clash(paths, out)
    table = MeasurementTable(out)
    failures: dict[int, str] = {}

    @contextmanager
    def noting_failure(number: int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            screen.print(f"{number}/{len(paths)} {paths[number - 1]} failed")
            failures[number] = str(error)

    def save(number: int, path: Path, scan: nifti.NiftiVolume, found: "Prediction") -> None:
        with noting_failure(number):
            mask = write_labels(path, scan, found.labels, found.mask_values, out)
            labelled = found.mask_values.labelled
            labels = found.labels * np.isin(found.labels, list(labelled))
            measures, scar = measure(scan, labels, labelled, rule, found.confidence)
            _write_findings(path, scan, labels, scar, measures, out)
            table.add(scan_name(path), measures)
            flags = f"  CHECK: {'; '.join(measures.flags)}" if measures.flags else ""
            screen.print(f"{number}/{len(paths)} {mask}{flags}")

    # One scan is measured and saved while the next is read and segmented.
    with terminal.chatter_to(None) as screen, ThreadPoolExecutor(1) as saver:
        with uncollected():
            from lgeseg import Segmenter

        segmenter = Segmenter(**model)
        if passed_over:
            screen.print(f"Passing over {len(passed_over)} files named as masks, bSSFP or T2.")
        saving = saver.submit(lambda: None)
        for number, path in enumerate(paths, 1):
            with noting_failure(number):
                scan = read_scan(path, *choice)
                found = segmenter.segment(scan.voxels, scan.spacing_mm)
                saving.result()
                saving = saver.submit(save, number, path, scan, found)
        saving.result()
        if len(failures) < len(paths):
            screen.print(f"Mask values: {found.mask_values}. Measures: {table.path}")
    if failures:
        causes = (failures[number] for number in sorted(failures))
        raise InputError("\n".join([f"{len(failures)} of {len(paths)} scans failed:", *causes]))


def measure_files(
    path: Path,
    mask: Path,
    out: Path | None,
    choice: Choice,
    rule: ScarRule,
    values: MaskValues | None,
) -> Measures:
    scan = read_scan(path, *choice)
    voxels = masks.whole_numbers(align(nifti.read_volume(mask), scan), str(mask))
    values = values or values_of(mask, voxels)
    labels = masks.to_labels(voxels, values, str(mask))
    measures, scar = measure(scan, labels, values.labelled, rule)
    if out:
        if Output.SCAR.path(path, out).resolve() == mask.resolve():
            raise InputError(f"The scar mask would overwrite {mask}. Choose another --out.")
        table = MeasurementTable(out)
        out.mkdir(parents=True, exist_ok=True)
        _write_findings(path, scan, labels, scar, measures, out)
        table.add(scan_name(path), measures)
    return measures


def _write_findings(
    path: Path,
    scan: nifti.NiftiVolume,
    labels: Labels,
    scar: Region | None,
    measures: Measures,
    out: Path,
) -> None:
    written = np.zeros_like(labels) if scar is None else scar.astype(np.uint8)
    nifti.write_mask(Output.SCAR.path(path, out), written, scan)
    page = scan_report(scan_name(path), scan, labels, scar, measures)
    write_atomically(Output.REPORT.path(path, out), page)
