"""The four rows of the paper's Table 1, as changes to a configuration."""

from typing import Any

from lgeseg.schemas.config import Config, overlay

# Where patches are cut from (`shift_mm`, `anywhere`) is sampling, and stays.
_UNAUGMENTED = {
    "augmentation": {
        "rotation_deg": 0,
        "upright": 0,
        "mirror": False,
        "zoom": 1,
        "crop": 0,
        "elastic_mm": 0,
        "intensity_shift": 0,
        "contrast": 0,
        "magnitude": 0,
        "scar": 0,
    },
    # A weak model's outlines are scored, not withheld.
    "inference": {"zoom": 1, "mirror": False, "least_confidence": 0},
}
_ROWS: dict[str, dict[str, Any]] = {
    "from-scratch": _UNAUGMENTED | {"source": {"steps": 0}, "rehearsal": 0},
    "source-only": _UNAUGMENTED | {"adapt": {"steps": 0}},
    "adapted": _UNAUGMENTED,
    "adapted-augmented": {},
}


def ablations(config: Config) -> dict[str, Config]:
    return {
        name: Config(**overlay(config.model_dump(), {"recipe": changes}))
        for name, changes in _ROWS.items()
    }
