"""Keeps the newest working version of a model loaded, as versions come and go."""

import gc
import logging
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from lgeseg.schemas.errors import InputError
from lgeseg.schemas.model_card import WARM_UP_PATH, versions
from lgeseg.serving.local_model import LocalModel

LOGGER = logging.getLogger("lgeseg.serve")


@dataclass(frozen=True)
class Served:
    version: int
    model: LocalModel


@dataclass(frozen=True)
class Failure:
    reason: str
    # The folder's files as they were. One that was still being copied is tried again.
    files: list[tuple[Path, int, int]]


class Versions:
    """A request takes `current` once and keeps it, so a swap drops nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.current: Served | None = None
        self.failed: dict[int, Failure] = {}

    def refresh(self) -> None:
        for version, path in reversed(_numbered(self.folder)):
            if self.current and version == self.current.version:
                return
            files = _listing(path)
            if version in self.failed and self.failed[version].files == files:
                continue
            try:
                self.current = Served(version, _warmed_up(path))
            except (InputError, tf.errors.OpError, KeyError, ValueError) as error:
                reason = " ".join(str(error).split())[:300]
                self.failed = self.failed | {version: Failure(reason, files)}
                LOGGER.warning("Version %d is broken, so it is not served: %s", version, reason)
                continue
            finally:
                gc.collect()  # a graph is full of cycles, and holds much memory
            self.failed = {number: why for number, why in self.failed.items() if number != version}
            LOGGER.warning("Serving version %d", version)
            return


def _numbered(folder: Path) -> list[tuple[int, Path]]:
    """A SavedModel by itself, such as the ready model, is version 1."""
    if (folder / "saved_model.pb").is_file():
        return [(1, folder)]
    return [(int(path.name), path) for path in versions(folder)]


def _listing(folder: Path) -> list[tuple[Path, int, int]]:
    return [(p, p.stat().st_size, p.stat().st_mtime_ns) for p in sorted(folder.rglob("*"))]


def _warmed_up(folder: Path) -> LocalModel:
    model = LocalModel(folder)
    if (folder / WARM_UP_PATH).exists():
        for record in tf.data.TFRecordDataset(str(folder / WARM_UP_PATH)):
            request = prediction_log_pb2.PredictionLog.FromString(
                record.numpy()
            ).predict_log.request
            model.run({name: tf.make_ndarray(value) for name, value in request.inputs.items()})
    return model
