"""Takes in results that have no record, such as those of release 0.1."""

from collections.abc import Mapping

from lgeseg.analysis.measures import measure
from lgeseg.analysis.quality import LOW_CONFIDENCE
from lgeseg.imaging.inputs import read_labels, read_mask
from lgeseg.results.folder import ResultsFolder
from lgeseg.results.outputs import MASKS, Output
from lgeseg.results.record import Provenance, Record, ScarChoice
from lgeseg.results.table import number_in
from lgeseg.schemas.labels import MaskValues
from lgeseg.schemas.measures import SIZES, ScarRule

# The table holds two decimals.
_ROUNDING = 0.0051


def names_without_record(folder: ResultsFolder) -> list[str]:
    """A mask with no report of lgeseg's beside it is someone else's, and is no result."""
    names = (p.name.removesuffix(Output.MASK) for p in folder.root.glob(f"[!.]*{Output.MASK}"))
    return sorted(n for n in names if not folder.record(n) and folder.has_own_report(n))


def inherit(
    folder: ResultsFolder, name: str, row: Mapping[str, str], values: MaskValues | None
) -> Record:
    """A record by which lgeseg wrote none of the masks, so that they all count as corrected."""
    mask = Output.MASK.path(folder.root, name)
    grid = read_mask(mask)
    labels, values = read_labels(mask, grid, values)
    found, _ = measure(grid, labels, values.labelled, geometry_only=True)
    same = bool(row) and all(
        abs((getattr(found, key) or 0) - (number_in(row.get(key, "")) or 0)) < _ROUNDING
        for key in (*SIZES, "scar_g")
    )
    rule = row.get("scar_rule", "")
    choice = ScarChoice(rule=ScarRule(rule) if rule in ScarRule else None)
    return Record(
        name=name,
        provenance=Provenance(maker="unknown", scar=choice),
        mask_table=tuple(values.table),
        warnings=[LOW_CONFIDENCE] if LOW_CONFIDENCE in row.get("flags", "") else [],
        inherited=folder.digests(name, MASKS) if same else {},
    )
