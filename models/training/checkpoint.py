"""All that is needed to go on with a stage of training, in one file that is replaced whole."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from lgeseg.models.weights import Arrays
from lgeseg.schemas.files import write_atomically
from lgeseg.schemas.history import History


@dataclass
class Checkpoint:
    history: History = field(default_factory=History)
    # The network's and the optimiser's variables now, and the network's weights to end with.
    state: Arrays = ()
    kept: Arrays = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            return cls()
        with np.load(path) as stored:
            state, kept = (
                [stored[name] for name in stored.files if name.startswith(group)]
                for group in ("state", "kept")
            )
            return cls(History.model_validate_json(stored["history"].item()), state, kept)

    def write(self, path: Path) -> None:
        arrays: dict[str, Any] = {"history": self.history.model_dump_json()}
        arrays |= {f"state{index}": array for index, array in enumerate(self.state)}
        arrays |= {f"kept{index}": array for index, array in enumerate(self.kept)}
        content = io.BytesIO()
        np.savez(content, **arrays)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.getvalue())
