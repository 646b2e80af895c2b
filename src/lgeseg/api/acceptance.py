"""`lgeseg.accept`: marks results as right, so that they are kept and can be trained on."""

from collections.abc import Iterable
from pathlib import Path

from lgeseg.api.arguments import AnyPath
from lgeseg.results.result import Batch
from lgeseg.results.review import accept_results


def accept(folder: AnyPath, names: str | Iterable[str], *, undo: bool = False) -> Batch:
    """Accepts results as they are, or with `undo` takes that back.

    Args:
        folder: a results folder.
        names: the results' names, or the paths of any of their files.

    Raises:
        InputError: the folder has no result by one of the names. Nothing has been changed.
    """
    return accept_results(
        Path(folder), [names] if isinstance(names, str) else list(names), not undo
    )
