"""Makes the import of a large library cheaper for a process of our own."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """What exists afterwards is never scanned for garbage. Scanning TensorFlow's modules, as they
    load and again at exit, costs over a second.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def without_keras() -> Iterator[None]:
    """TensorFlow imports Keras if it can, in a third of its time. A SavedModel needs none of it."""
    if "keras" in sys.modules:
        yield
        return
    sys.modules["keras.src"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["keras.src"]
