"""What the values in a mask file mean, where something besides the file says so."""

from pathlib import Path

import nibabel as nib

from lgeseg.cohorts.pairs import values_by_name
from lgeseg.results.folder import ResultsFolder
from lgeseg.results.outputs import Output
from lgeseg.schemas.labels import MaskValues


def known_values(mask: Path | nib.Nifti1Image) -> MaskValues | None:
    """From its result's record, or from a name like those of a public data set's masks."""
    if not isinstance(mask, Path):
        return None
    if mask.name.endswith(Output.MASK):
        name = mask.name.removesuffix(Output.MASK)
        if record := ResultsFolder(mask.parent).record(name):
            return record.mask_values
    return values_by_name(mask)
