"""A mask whose file may name its segments, and keep them in layers that overlap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lgeseg.imaging import masks
from lgeseg.imaging.volume import Volume
from lgeseg.schemas.labels import Label, MaskValues, Region

# Segments are painted in this order, so that an inner label covers the one that it lies in.
_ORDER = [None, "background", *(label.name.lower() for label in Label)]


@dataclass(frozen=True)
class Mask(Volume):
    """A mask's values on its own grid."""

    # What the file calls each value.
    names: Mapping[int, str] = field(default_factory=dict, kw_only=True)

    @classmethod
    def on(cls, grid: Volume, voxels: NDArray[Any], names: Mapping[int, str]) -> "Mask":
        return cls(voxels, grid.spacing_mm, grid.affine, grid.placed, grid.name, names=names)

    @property
    def values(self) -> MaskValues | None:
        """What its names mean, if they are all known."""
        return masks.named_values((name, [value]) for value, name in self.names.items())


def flatten(regions: Sequence[tuple[int, str, Region]]) -> NDArray[np.uint16]:
    """Each region has its value and name. Of two with unknown names, the smaller lies on top."""
    voxels = np.zeros(regions[0][2].shape, np.uint16)
    for value, _, region in sorted(
        regions, key=lambda own: (_ORDER.index(masks.named_field(own[1])), -own[2].sum())
    ):
        voxels[region] = value
    return voxels
