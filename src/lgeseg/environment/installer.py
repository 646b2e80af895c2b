"""Makes the pipeline's environment: a Python that TFX has wheels for, with the locked packages."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import platformdirs
from filelock import FileLock

from lgeseg.environment import conda_forge, glibc
from lgeseg.schemas.errors import InputError, LgesegError
from lgeseg.schemas.progress import OnProgress, Progress

HOME_VARIABLE = "LGESEG_HOME"
_PYTHON = ("python 3.13.* *_cp313", "libstdcxx")
_LOCKS = Path(__file__).parent
# Written last. Without it, the folder is what an interrupted install left.
_COMPLETE = "complete"


def unsupported_reason() -> str | None:
    """Why TFX cannot be installed on this machine, or None if it can."""
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        return None
    return (
        f"TFX has no wheels for {platform.system()} on {platform.machine()}: training needs "
        "x86-64 Linux. The other commands work here."
    )


def pipeline_python(on_progress: OnProgress) -> Path:
    """The Python that has TFX, made on first need. Safe to repeat, and to interrupt anywhere."""
    if reason := unsupported_reason():
        raise InputError(reason)
    if find_spec("tfx"):
        return Path(sys.executable)
    locks = [_LOCKS / "pipeline.lock", *([_LOCKS / "cuda.lock"] if _has_nvidia_driver() else [])]
    specs = [*_PYTHON, *(glibc.PACKAGES if glibc.is_too_old() else ())]
    content = "\n".join([*specs, *(lock.read_text() for lock in locks)])
    prefix = _home() / f"pipeline-{hashlib.sha256(content.encode()).hexdigest()[:12]}"
    python = prefix / "bin" / "python"
    if not _is_complete(prefix):
        prefix.parent.mkdir(parents=True, exist_ok=True)
        on_progress(Progress("Fetching Python", note=f"for TFX, once, into {prefix}"))
        with FileLock(prefix.with_suffix(".lock")):
            if not _is_complete(prefix):
                _make(python, prefix, specs, locks, on_progress)
    return python


def _home() -> Path:
    named = os.environ.get(HOME_VARIABLE)
    return Path(named).expanduser().resolve() if named else platformdirs.user_cache_path("lgeseg")


def _has_nvidia_driver() -> bool:
    return bool(shutil.which("nvidia-smi")) or Path("/proc/driver/nvidia/version").exists()


def _is_complete(prefix: Path) -> bool:
    """An environment holds its own path in many places, so one that was moved is made again."""
    marker = prefix / _COMPLETE
    return marker.exists() and marker.read_bytes() == bytes(prefix)


def _make(
    python: Path, prefix: Path, specs: list[str], locks: list[Path], on_progress: OnProgress
) -> None:
    from uv import find_uv_bin

    shutil.rmtree(prefix, ignore_errors=True)
    # It outlasts an interruption, so that nothing is fetched twice.
    downloads = prefix.with_suffix(".downloads")
    try:
        conda_forge.install(specs, prefix, downloads / "conda")
    except Exception as error:  # rattler's errors share no narrower base class
        raise LgesegError(f"Python could not be fetched from conda-forge: {error}") from error
    if glibc.is_too_old():
        glibc.link(python, prefix)

    on_progress(Progress("Installing TFX"))
    command = [find_uv_bin(), "pip", "install", "--quiet", "--compile-bytecode", "--no-deps"]
    command += ["--python", str(python), "--cache-dir", str(downloads / "uv")]
    # uv would split a path at its spaces. Here it also meets no other project's settings.
    for lock in locks:
        shutil.copy(lock, downloads)
        command += ["--requirements", lock.name]
    done = subprocess.run(
        command, cwd=downloads, env=without_python_settings(), capture_output=True, text=True
    )
    if done.returncode:
        raise LgesegError(f"TFX could not be installed:\n{done.stderr.strip()}")
    (prefix / _COMPLETE).write_bytes(bytes(prefix))
    shutil.rmtree(downloads)


def without_python_settings() -> dict[str, str]:
    """Our environment variables, less those that would bring our packages into another Python."""
    kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONHOME", "PYTHONPATH")}
    return kept | {"PYTHONNOUSERSITE": "1"}
