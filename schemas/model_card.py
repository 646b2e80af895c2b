"""What an exported model says about itself, and where a folder of versions keeps its newest."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError, model_validator

from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import Label, MaskValues

MODEL_NAME = "lgeseg"
SIGNATURE = "serving_default"
CARD_SIGNATURE = "model_card"
FORMAT_VERSION = 2
CARD_PATH = "assets.extra/lgeseg.json"
WARM_UP_PATH = "assets.extra/tf_serving_warmup_requests"


class ModelCard(BaseModel):
    """It names no patient. Running the model does not need the recipe; adapting it does."""

    format_version: int = FORMAT_VERSION
    fingerprint: str
    recipe: dict[str, Any]
    mask_values: MaskValues
    scores: dict[str, float] = {}
    # The fingerprints of the models that it was adapted from, the earliest first.
    lineage: tuple[str, ...] = ()
    # The terms that its training data, or those of its lineage, pass on to it.
    licence: str = ""
    phantoms_only: bool = False
    findings: tuple[Label, ...] = ()
    # Digests of the LGE scans that it and its lineage were trained on, to keep tests of it fair.
    trained_on: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _upgrade_format_1(self) -> Self:
        if self.format_version == 1 and (preprocessing := self.recipe.get("preprocessing")):
            # Only the demo's recipe had these, and it was for the phantom alone.
            self.phantoms_only = (preprocessing["pixel_mm"], self.recipe["patch_px"]) == (2, 80)
            preprocessing.setdefault("window", (0, 0.998))
        return self

    @classmethod
    def parse(cls, text: str | bytes, origin: str) -> Self:
        try:
            if (version := json.loads(text)["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{origin} has model format {version}. Upgrade lgeseg to use it.")
            return cls.model_validate_json(text)
        except (json.JSONDecodeError, KeyError, TypeError, ValidationError):
            raise InputError(f"{origin} has a damaged {CARD_PATH}.") from None

    @classmethod
    def read(cls, model: Path) -> Self:
        if not (model / CARD_PATH).is_file():
            raise InputError(f"{model} is not an lgeseg model: it has no {CARD_PATH}.")
        return cls.parse((model / CARD_PATH).read_bytes(), str(model))

    def write(self, model: Path) -> None:
        (model / CARD_PATH).parent.mkdir(exist_ok=True)
        (model / CARD_PATH).write_text(self.model_dump_json(indent=2))


def versions(serving: Path) -> list[Path]:
    """The numbered version folders that TensorFlow Serving would see, oldest first."""
    folders = (path for path in serving.glob("[0-9]*") if path.name.isdecimal() and path.is_dir())
    return sorted(folders, key=lambda path: int(path.name))
