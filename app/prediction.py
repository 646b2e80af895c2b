"""`lgeseg predict`: many scans, where one bad file does not stop the rest."""

from collections.abc import Sequence
from pathlib import Path

from lgeseg import terminal
from lgeseg.imaging.inputs import find_scans, require_distinct_masks
from lgeseg.schemas.errors import InputError


def predict_files(sources: Sequence[Path], out: Path, model: Path) -> None:
    scans, passed_over = find_scans(sources)
    require_distinct_masks(scans, out)
    failures = []
    with terminal.chatter_to(None) as screen:
        from lgeseg import Segmenter

        segmenter = Segmenter(model)
        if passed_over:
            screen.print(f"Passing over {len(passed_over)} files named as masks, bSSFP or T2.")
        for number, scan in enumerate(scans, 1):
            try:
                screen.print(f"{number}/{len(scans)} {segmenter.segment_file(scan, out)}")
            except InputError as error:
                screen.print(f"{number}/{len(scans)} {scan} failed")
                failures.append(str(error))
        if len(failures) < len(scans):
            screen.print(f"Mask values: {segmenter.mask_values}")
    if failures:
        raise InputError("\n".join([f"{len(failures)} of {len(scans)} scans failed:", *failures]))
