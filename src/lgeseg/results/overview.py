"""Makes a folder's table, its index and its label tables from its records."""

import os
from collections.abc import Mapping

from lgeseg.reports import label_tables
from lgeseg.reports.index_page import Entry, index_page
from lgeseg.reports.pages import INDEX_FILE, is_as_written
from lgeseg.results.folder import ResultsFolder, picture_file
from lgeseg.results.outputs import Output
from lgeseg.results.record import Record, Review
from lgeseg.results.table import number_in, read_table
from lgeseg.schemas.files import write_atomically
from lgeseg.schemas.measures import TITLES

LABEL_TABLES = "label-tables"


def publish(folder: ResultsFolder) -> list[str]:
    """Returns notes on what had to be left alone."""
    with folder.lock:
        # To delete a result's mask is to discard the result.
        present = set(os.listdir(folder.root))  # noqa: PTH208
        finished = [r for r in folder.records() if r.measures and r.name + Output.MASK in present]
        table = read_table(folder.root)
        table.update(finished)
        table.write(folder.root)

        for values in {r.mask_table: r.mask_values for r in finished}.values():
            (folder.root / LABEL_TABLES).mkdir(exist_ok=True)
            for name, content in label_tables.label_tables(values).items():
                if not (path := folder.root / LABEL_TABLES / name).exists():
                    write_atomically(path, content)

        index = folder.root / INDEX_FILE
        before = index.read_bytes() if index.exists() else None
        if before is not None and not is_as_written(before):
            return [
                f"{index} is not as lgeseg wrote it, and was left alone. Move it for a new one."
            ]
        entries = [_entry(record) for record in finished]
        entries += [
            _inherited_entry(name, row)
            for name, row in table.without_record().items()
            if "/" not in name and folder.has_own_report(name)
        ]
        failed = [(failure.name, failure.reason) for failure in folder.failures()]
        page = index_page(entries, failed)
        if page != before:
            write_atomically(index, page)
    return []


def _entry(record: Record) -> Entry:
    assert record.measures
    return Entry(
        name=record.name,
        report=f"{record.name}{Output.REPORT}",
        picture=picture_file(record.name) if Output.REPORT in record.written else "",
        values={key: getattr(record.measures, key) for key in TITLES},
        flags=record.measures.flags,
        confidence=record.confidence,
        rv_roughness=record.measures.rv_roughness,
        review=record.review,
        reviewed=record.accepted or bool(record.corrections(record.measured)),
        model=record.provenance.model,
        licence=record.provenance.licence,
    )


def _inherited_entry(name: str, row: Mapping[str, str]) -> Entry:
    return Entry(
        name=name,
        report=f"{name}{Output.REPORT}",
        picture="",
        values={key: number_in(row[key]) for key in TITLES},
        flags=[flag for flag in row["flags"].split("; ") if flag],
        confidence=None,
        rv_roughness=None,
        review=Review.CORRECTED,
        reviewed=False,
        model="unknown",
    )
