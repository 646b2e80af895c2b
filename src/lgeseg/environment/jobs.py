"""Runs a function of lgeseg's in the pipeline's environment, as a process of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from lgeseg.environment.installer import pipeline_python, without_python_settings
from lgeseg.schemas import errors
from lgeseg.schemas.progress import OnProgress, Progress

# In an editable install these lie outside the package's own folder.
_TOP_FOLDERS = ("components", "kubeflow", "models", "pipeline", "schemas")
_GRACE_S = 10


def run_job(
    function: str, arguments: dict[str, Any], on_progress: OnProgress, log: Path | None = None
) -> Any:
    """The result, as JSON's types, of `module:function`. What it prints goes to `log`."""
    python = pipeline_python(on_progress)
    reading, writing = os.pipe()
    with (
        _copy_of_lgeseg() as code,
        Path(log or os.devnull).open("ab") as sink,
        os.fdopen(reading) as messages,
    ):
        try:
            worker = subprocess.Popen(
                [python, "-P", "-m", "lgeseg.environment.worker", function, str(writing), code],
                stdin=subprocess.PIPE,
                stdout=sink,
                stderr=sink,
                pass_fds=[writing],
                env=_variables(python, code),
            )
        finally:
            os.close(writing)
        with _ended(worker):
            assert worker.stdin
            with suppress(BrokenPipeError):
                worker.stdin.write(to_json(arguments) + b"\n")
                worker.stdin.flush()
            for message in map(json.loads, messages):
                match message:
                    case {"progress": progress}:
                        on_progress(Progress(**progress))
                    case {"error": "KeyboardInterrupt"}:
                        raise KeyboardInterrupt
                    case {"error": kind, "message": text}:
                        raise getattr(errors, kind)(text)
                    case {"result": result}:
                        return result
    cause = "It was killed, as when memory runs out." if worker.returncode == -9 else ""
    raise errors.PipelineError(f"The pipeline ended with status {worker.returncode}. {cause}")


@contextmanager
def _ended(worker: subprocess.Popen[bytes]) -> Iterator[None]:
    """However the block ends, the worker is gone afterwards."""
    try:
        yield
    except BaseException:
        worker.send_signal(signal.SIGINT)
        raise
    finally:
        try:
            with suppress(subprocess.TimeoutExpired):
                worker.wait(_GRACE_S)
        finally:
            worker.kill()
            with suppress(BrokenPipeError):
                worker.communicate()


@contextmanager
def _copy_of_lgeseg() -> Iterator[Path]:
    """A folder with this very code and no other package. An edit during a run cannot reach it."""

    def copy(package: str, *skipped: str) -> None:
        source = Path(import_module(package).__path__[0])
        ignore = shutil.ignore_patterns("__pycache__", *skipped)
        shutil.copytree(source, Path(folder, *package.split(".")), ignore=ignore)

    with tempfile.TemporaryDirectory(prefix="lgeseg-", ignore_cleanup_errors=True) as folder:
        copy("lgeseg", *_TOP_FOLDERS)
        for name in _TOP_FOLDERS:
            copy(f"lgeseg.{name}")
        yield Path(folder)


def _variables(python: Path, code: Path) -> dict[str, str]:
    if python == Path(sys.executable):
        inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(code), *inherited]))}
    variables = without_python_settings() | {"PYTHONPATH": str(code)}
    # TensorFlow 2.21 does not look in this folder, and then finds no GPU.
    for cusolver in python.parents[1].glob("lib/python3.13/site-packages/nvidia/cusolver/lib"):
        paths = [str(cusolver), variables.get("LD_LIBRARY_PATH")]
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
    return variables
