"""A run's one configuration: a named recipe, with a TOML file and options laid over it."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import MaskValues
from lgeseg.schemas.recipe import RECIPES, Recipe, Settings, Share
from lgeseg.schemas.sequence import Sequence


class DataSettings(Settings):
    """What a data set's own files do not say, or say wrongly."""

    sequence: Sequence | None = None
    mask_values: MaskValues | None = None


class Config(Settings):
    recipe: Recipe = Recipe()
    seed: Annotated[NonNegativeInt, Field(lt=2**31)] = 0
    folds: PositiveInt = 1
    test_share: Annotated[float, Field(ge=0, lt=1)] = 0.25
    dice_floor: Share = 0.75
    scar_floor: Share = 0.25
    score_in_sample: bool = False
    mask_values: MaskValues | None = None
    licence: str = ""
    data: dict[str, DataSettings] = Field(default_factory=dict)
    beam_args: tuple[str, ...] = ()
    dask_scheduler: str = ""


def load_config(recipe: str = "default", file: Path | None = None, **options: Any) -> Config:
    """Options that are None are left to the file."""
    return parse_config(recipe, read_config_file(file), str(file or "Options"), **options)


def read_config_file(file: Path | None) -> str:
    try:
        return file.read_text(encoding="utf-8-sig") if file else ""
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None


def parse_config(recipe: str, toml: str, origin: str, **options: Any) -> Config:
    if recipe not in RECIPES:
        raise InputError(f"There is no recipe {recipe!r}. Choose from: {', '.join(RECIPES)}")
    try:
        settings = overlay({"recipe": RECIPES[recipe].model_dump()}, tomllib.loads(toml))
        return Config(**settings | {k: v for k, v in options.items() if v is not None})
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{origin} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise InputError("\n".join(f"{origin}: {_explain(e)}" for e in error.errors())) from None


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = overlay(base[key], value) if nested else value
    return merged


def _explain(error: Mapping[str, Any]) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        return f"{key}: {error['msg']}"
    known = _keys(Config)
    close = difflib.get_close_matches(key, known, n=1, cutoff=0.8)
    if not close:
        names = difflib.get_close_matches(error["loc"][-1], [k.split(".")[-1] for k in known], n=1)
        close = [k for k in known if k.split(".")[-1] in names]
    return f"there is no setting {key}." + (f" Did you mean {' or '.join(close)}?" if close else "")


def _keys(model: type[BaseModel]) -> list[str]:
    keys = []
    for name, field in model.model_fields.items():
        keys.append(name)
        prefix = f"{name}.NAME" if name == "data" else name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys += [f"{prefix}.{key}" for key in _keys(kind)]
    return keys
