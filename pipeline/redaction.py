"""Keeps voxels out of logs. When they fail, TFMA and Beam quote the record that they were given."""

import logging
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lgeseg.schemas.errors import LgesegError, PipelineError

_LONG_BYTES = re.compile(r"""\bb['"].{200,}""")


def _redacted(text: str) -> str:
    return _LONG_BYTES.sub("<data>", text)


@contextmanager
def without_voxels() -> Iterator[None]:
    """Redacts what is logged meanwhile. A library's error is logged, and raised as our own."""
    plain = logging.getLogRecordFactory()

    def make_record(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = plain(*arguments, **options)
        trace = traceback.format_exception(*record.exc_info) if record.exc_info else []
        text = "\n".join([record.getMessage(), *map(str.rstrip, trace)])
        record.msg, record.args, record.exc_info = _redacted(text), None, None
        return record

    logging.setLogRecordFactory(make_record)
    try:
        yield
    except LgesegError:
        raise
    except Exception as error:  # TFX, Beam and TensorFlow raise errors of every kind
        if _was_interrupted(error):
            raise KeyboardInterrupt from None
        logging.exception("The pipeline failed")
        # AutoGraph puts a traceback before the message.
        message = str(getattr(getattr(error, "ag_error_metadata", None), "cause_message", error))
        cause = _redacted(message.strip() or repr(error)).splitlines()[0][:300]
        raise PipelineError(f"The pipeline failed: {cause}") from None
    finally:
        logging.setLogRecordFactory(plain)


def _was_interrupted(error: BaseException | None) -> bool:
    """Beam wraps Ctrl-C in a RuntimeError."""
    if error is None:
        return False
    return isinstance(error, KeyboardInterrupt) or _was_interrupted(error.__context__)
