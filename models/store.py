"""Where exported models lie: in a run folder, or in the package."""

from pathlib import Path

from lgeseg.schemas.errors import InputError
from lgeseg.schemas.model_card import versions

READY_FOLDER = Path(__file__).parent / "ready"


def find_model(path: Path | None) -> Path:
    """The SavedModel at `path`, the newest one in a run folder, or by default the ready model."""
    path = path or READY_FOLDER
    if (path / "saved_model.pb").is_file():
        return path
    if pushed := versions(serving_folder(path)):
        return pushed[-1]
    raise InputError(f"{path} holds no model. A run folder has one once a model has been blessed.")


def serving_folder(path: Path | None) -> Path:
    path = path or READY_FOLDER
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Give a run folder.")
    return path / "serving" if (path / "serving").is_dir() else path
