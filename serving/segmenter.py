"""`lgeseg.Segmenter`: the Python face of `lgeseg predict`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lgeseg.imaging import masks, nifti
from lgeseg.imaging.volume import Labels, as_image
from lgeseg.schemas.anatomy import MaskValues
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.limits import grid_problem
from lgeseg.serving.local_model import LocalModel, find_model


class Segmenter:
    """Segments LGE scans with a run folder's newest blessed model, or with a given SavedModel."""

    def __init__(self, model: str | PathLike[str]) -> None:
        self._model = LocalModel(find_model(Path(model)))

    @property
    def mask_values(self) -> MaskValues:
        """The values that `segment_file` writes: those of the LGE masks that the model learnt."""
        return self._model.card.mask_values

    def segment(self, image: ArrayLike, spacing_mm: Sequence[float]) -> Labels:
        """Labels of the image's shape: 0 background, 1 Myo, 2 LV, 3 RV.

        Args:
            image: raw voxels, `[slices, rows, columns]`.
            spacing_mm: the distance between slices, between rows and between columns.
        """
        voxels = np.asarray(image)
        if voxels.ndim != 3 or len(spacing_mm) != 3:
            raise InputError(
                "Give an image of [slices, rows, columns] and three spacings, "
                f"not shape {voxels.shape} and {len(spacing_mm)}."
            )
        if problem := grid_problem(voxels.shape, spacing_mm):
            raise InputError(f"The image cannot be segmented: {problem}.")
        slices_mm, rows_mm, columns_mm = spacing_mm
        return self._model.labels(as_image(voxels, "The image"), (slices_mm, rows_mm, columns_mm))

    def segment_file(self, scan: str | PathLike[str], out: str | PathLike[str]) -> Path:
        """Writes `<out>/<scan name>_seg.nii.gz` on the scan's own grid, and returns its path."""
        volume = nifti.read_scan(Path(scan))
        labels = self.segment(volume.voxels, volume.spacing_mm)
        path = Path(out) / nifti.mask_name(Path(scan))
        path.parent.mkdir(parents=True, exist_ok=True)
        nifti.write_mask(path, masks.from_labels(labels, self.mask_values), volume)
        return path
