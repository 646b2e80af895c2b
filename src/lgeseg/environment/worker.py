"""The other end of `jobs`: takes arguments on standard input, and answers on a pipe, in JSON."""

import json
import logging
import os
import pkgutil
import shutil
import signal
import sys
import threading
import traceback
from typing import Any

from pydantic import validate_call
from pydantic_core import to_json

from lgeseg.environment.loading import uncollected
from lgeseg.schemas.errors import LgesegError
from lgeseg.schemas.progress import LOGGER


def main(function: str, pipe: str, code: str) -> None:
    os.set_inheritable(int(pipe), False)
    signal.signal(signal.SIGINT, _interrupt_once)
    # A closed terminal ends the parent, and this process then clears up after both.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)

    def send(**message: Any) -> None:
        with sending:
            messages.write(to_json(message) + b"\n")
            messages.flush()

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send(progress=record.__dict__["progress"])

    messages, sending = os.fdopen(int(pipe), "wb"), threading.RLock()
    LOGGER.addHandler(Forward())
    try:
        arguments = json.loads(sys.stdin.buffer.readline())
        threading.Thread(target=_die_with_parent, args=[code], daemon=True).start()
        with uncollected():
            job = pkgutil.resolve_name(function)
        send(result=validate_call(job)(**arguments))
    except LgesegError as error:
        send(error=type(error).__name__, message=str(error))
    except KeyboardInterrupt:
        send(error="KeyboardInterrupt")
    except OSError as error:
        send(
            error="LgesegError", message=f"{error.filename or 'lgeseg'}: {error.strerror or error}"
        )
    except Exception as error:
        traceback.print_exc()
        send(error="PipelineError", message=f"The pipeline failed: {error!r:.300}")


def _interrupt_once(*_: object) -> None:
    """Ctrl-C comes from the terminal and again from the parent, which would cut clean-up short."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def _die_with_parent(code: str) -> None:
    """Standard input closes only if the parent is killed, and with it goes the run's lock."""
    os.read(0, 1)
    shutil.rmtree(code, ignore_errors=True)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
    # Unloading TensorFlow and TFX takes seconds, and all is written.
    sys.stdout.flush()
    os._exit(0)
