"""pydicom warns about values that break the standard, and quotes them: names and UIDs too."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_LOGGER = logging.getLogger("pydicom")
_lock = threading.Lock()
_silence = ExitStack()
_inside = 0


@contextmanager
def quietly() -> Iterator[None]:
    """Filters belong to the whole process, so the last thread to leave puts them back."""
    global _inside
    with _lock:
        if not _inside:
            _silence.enter_context(warnings.catch_warnings(action="ignore"))
            _silence.callback(setattr, _LOGGER, "disabled", _LOGGER.disabled)
            _LOGGER.disabled = True
        _inside += 1
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            if not _inside:
                _silence.close()
