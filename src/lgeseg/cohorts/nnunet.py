"""nnU-Net's folder layout: `imagesTr`, `labelsTr` and `dataset.json`, of version 1 or 2."""

import json
import re
from pathlib import Path
from typing import Any

from lgeseg.cohorts.case import Case, Found, named_sequence
from lgeseg.imaging import nifti
from lgeseg.imaging.folders import visible_files
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import MaskValues

_STRUCTURE_NAMES = {
    "myo": r"(lv|leftventricle|leftventricular)?(myo|myocardium)|mlv|scar|infarct(ion)?|noreflow",
    "lv": r"(lv|leftventricle|leftventricular)(c|cavity|blood|bloodpool)?",
    "rv": r"(rv|rightventricle|rightventricular)(c|cavity|blood|bloodpool)?",
}


def is_nnunet(folder: Path) -> bool:
    return (folder / "dataset.json").is_file() and (folder / "imagesTr").is_dir()


def find_in_nnunet(folder: Path) -> Found:
    try:
        description = json.loads((folder / "dataset.json").read_bytes())
        channels = list((description.get("channel_names") or description["modality"]).values())
        values = _mask_values(description["labels"])
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise InputError(f"{folder / 'dataset.json'} is not nnU-Net's: {error!r}") from None
    if len(channels) != 1:
        raise InputError(f"{folder} has {len(channels)} channels. List its scans in a manifest.")

    found = Found()
    for part in ("Tr", "Ts"):
        images, masks = (_by_name(folder / f"{kind}{part}") for kind in ("images", "labels"))
        for name, image in images.items():
            if part == "Tr" and name not in masks:
                found.problems.append(f"{image} has no mask.")
            sequence = named_sequence(str(channels[0]))
            case = Case(name, sequence, image, masks.get(name), values, test_only=part == "Ts")
            found.cases.append(case)
        found.problems += [f"{masks[name]} has no scan." for name in masks if name not in images]
    return found


def _by_name(folder: Path) -> dict[str, Path]:
    channel = "_0000" if folder.name.startswith("images") else ""
    files = filter(nifti.is_nifti, visible_files(folder))
    return {nifti.stem(path).removesuffix(channel): path for path in files}


def _mask_values(labels: dict[str, Any]) -> MaskValues | None:
    """None unless every label is recognised. Version 1 maps numbers to names; 2, the reverse."""
    values: dict[str, list[int]] = {}
    for key, item in labels.items():
        name, value = (item, key) if key.isdecimal() else (key, item)
        if isinstance(value, list):
            return None
        if int(value):
            word = re.sub("[^a-z]", "", name.lower())
            known = [s for s, pattern in _STRUCTURE_NAMES.items() if re.fullmatch(pattern, word)]
            if not known:
                return None
            values.setdefault(known[0], []).append(int(value))
    return MaskValues.model_validate(values)
