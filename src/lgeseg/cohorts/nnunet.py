"""nnU-Net's folder layout: `imagesTr`, `labelsTr` and `dataset.json`, of version 1 or 2."""

import json
import re
from pathlib import Path
from typing import Any

from lgeseg.cohorts.case import Case, Found, named_sequence
from lgeseg.imaging.folders import visible_files
from lgeseg.imaging.inputs import ScanSource, is_volume_file, stem
from lgeseg.imaging.masks import named_values
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import MaskValues
from lgeseg.schemas.sequence import Sequence

_PREFERRED = (Sequence.LGE, Sequence.BSSFP, Sequence.T2)


def is_nnunet(folder: Path) -> bool:
    return (folder / "dataset.json").is_file() and (folder / "imagesTr").is_dir()


def find_in_nnunet(folder: Path) -> Found:
    try:
        description = json.loads((folder / "dataset.json").read_bytes())
        named = description.get("channel_names") or description["modality"]
        channels = {int(number): named_sequence(str(name)) for number, name in named.items()}
        values = _mask_values(description["labels"])
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise InputError(f"{folder / 'dataset.json'} is not nnU-Net's: {error!r}") from None
    # Channels share their mask. Only one is used, or a test mask would be learnt with another.
    known = [n for sequence in _PREFERRED for n in channels if channels[n] is sequence]
    if len(channels) > 1 and not known:
        raise InputError(
            f"{folder} has {len(channels)} channels, and none is called LGE, bSSFP or T2. "
            "Name them so in dataset.json, or list its scans in a manifest."
        )
    channel = (known or list(channels))[0]

    found = Found()
    for part in ("Tr", "Ts"):
        images = _images(folder / f"images{part}", channel, len(channels))
        masks = {stem(path): path for path in _volumes(folder / f"labels{part}")}
        for name, image in images.items():
            if part == "Tr" and name not in masks:
                found.problems.append(f"{image} has no mask.")
            mask, test_only = masks.get(name), part == "Ts"
            found.cases.append(
                Case(name, channels[channel], image, mask, values, test_only=test_only)
            )
        found.problems += [f"{masks[name]} has no scan." for name in masks if name not in images]
    return found


def _volumes(folder: Path) -> list[Path]:
    return list(filter(is_volume_file, visible_files(folder)))


def _images(folder: Path, channel: int, channels: int) -> dict[str, Path | ScanSource]:
    """A channel is a file of its own or, in the Decathlon's layout, a volume of a 4D file."""
    images: dict[str, Path | ScanSource] = {}
    for path in _volumes(folder):
        name = stem(path)
        if name.endswith(f"_{channel:04d}"):
            images[name[:-5]] = path
        elif channels == 1:
            images[name] = path
        elif not re.search(r"_\d{4}$", name):
            images[name] = ScanSource(path=path.absolute(), name=name, phase=channel + 1)
    return images


def _mask_values(labels: dict[str, Any]) -> MaskValues | None:
    """Version 1 maps numbers to names. Version 2 maps names to a number, or to a region's list."""
    named = [(item, key) if key.isdecimal() else (key, item) for key, item in labels.items()]
    return named_values(
        (name, list(map(int, own if isinstance(own, list) else [own]))) for name, own in named
    )
