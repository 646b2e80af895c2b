"""What is measured in one scan. A value that cannot be computed is None, and `absent` says why."""

from enum import StrEnum

from pydantic import BaseModel

from lgeseg.schemas.labels import Label

MUSCLE_G_PER_ML = 1.05
SIZES = {"lv_volume_ml": Label.LV, "rv_volume_ml": Label.RV, "lv_mass_g": Label.Myo}
TITLES = {
    "lv_volume_ml": "LV volume, mL",
    "rv_volume_ml": "RV volume, mL",
    "lv_mass_g": "LV mass, g",
    "scar_g": "Scar, g",
    "scar_percent": "Scar, % of the wall",
}


class ScarRule(StrEnum):
    ANCHORED = "anchored"
    FWHM = "fwhm"
    NSD = "nsd"


class Segment(BaseModel):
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
    scar_g: float | None = None
    scar_percent: float | None = None
    scar_rule: ScarRule
    segments: list[Segment] | None = None
    absent: dict[str, str] = {}
    # Reasons to look at this result before trusting it.
    flags: list[str] = []
