"""Makes the import of a large library cheaper for a command."""

import gc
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
