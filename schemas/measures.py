"""What is measured in one scan. A value that cannot be computed is None, and `absent` says why."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from pydantic.dataclasses import dataclass

from lgeseg.schemas.evaluation import Scores
from lgeseg.schemas.labels import Label

MUSCLE_G_PER_ML = 1.05
SIZES = {"lv_volume_ml": Label.LV, "rv_volume_ml": Label.RV, "lv_mass_g": Label.Myo}
FINDING_MASSES = {"scar_g": Label.Scar, "mvo_g": Label.MVO}
TITLES = {
    "lv_volume_ml": "LV volume, mL",
    "rv_volume_ml": "RV volume, mL",
    "lv_mass_g": "LV mass, g",
    "scar_g": "Scar, g",
    "scar_percent": "Scar, % of the wall",
    "mvo_g": "MVO, g",
}
DEFAULT_SD = 5.0


class ScarRule(StrEnum):
    ANCHORED = "anchored"
    FWHM = "fwhm"
    NSD = "nsd"


class ScarSource(StrEnum):
    MODEL = "model"
    MASK = "mask"
    RULE = "rule"


# A cohort's records hold tens of thousands, and these are much lighter than a BaseModel.
@dataclass(slots=True)
class Segment:
    """One of the AHA's 16 segments. Its values are None if the mask has no wall there."""

    number: int
    name: str
    thickness_mm: float | None = None
    scar_percent: float | None = None
    transmurality_percent: float | None = None


class Measures(BaseModel):
    lv_volume_ml: float | None = None
    rv_volume_ml: float | None = None
    lv_mass_g: float | None = None
    # Scar includes MVO.
    scar_g: float | None = None
    scar_percent: float | None = None
    mvo_g: float | None = None
    # Of the `fwhm` rule only. It lies around the scar, and is not part of it.
    grey_zone_g: float | None = None
    scar_source: ScarSource
    # These three are None unless a rule that has them found the scar.
    scar_rule: ScarRule | None = None
    scar_sd: float | None = None
    remote_region: Literal["drawn", "darkest sector"] | None = None
    segments: list[Segment] | None = None
    absent: dict[str, str] = {}
    # How much the RV's area jumps from slice to slice: a sign of a poor mask.
    rv_roughness: float | None = None
    # Reasons to look at this result before trusting it.
    flags: list[str] = []
    # What was left out of the measures, or could not be written.
    notes: list[str] = []

    @property
    def titles(self) -> dict[str, str]:
        """Of the measures to show."""
        return TITLES | ({} if self.grey_zone_g is None else {"grey_zone_g": "Grey zone, g"})

    @property
    def scar_method(self) -> str:
        """Where the scar came from, in words."""
        if self.scar_source is not ScarSource.RULE:
            return f"the {self.scar_source}"
        rule = f"{self.scar_sd:g}-SD" if self.scar_sd else self.scar_rule
        remote = f" (remote region: {self.remote_region})" if self.remote_region else ""
        return f"the {rule} rule{remote}"


class Agreement(BaseModel):
    """Of one measure over `n` scans. `bias` is the mean of predicted minus true."""

    n: int
    bias: float
    limits: tuple[float, float]
    # None if all the hearts measure the same; the interval also if the two agree exactly.
    icc: float | None = None
    icc_interval: tuple[float, float] | None = None


class Comparison(BaseModel):
    """Predicted masks against true ones. Scores are named `metric/region`, as `dice/Myo` is."""

    mean: Scores
    scans: dict[str, Scores]
    unpaired: list[Path] = []
    agreement: dict[str, Agreement] = {}
    # What was not scored, and why.
    notes: list[str] = []

    def measurements(self, key: str) -> tuple[list[float], list[float]]:
        """The predicted and the true values of a measure, in the scans that have both."""
        names = f"{key}/predicted", f"{key}/true"
        scans = [scores for scores in self.scans.values() if all(name in scores for name in names)]
        return [scores[names[0]] for scores in scans], [scores[names[1]] for scores in scans]
