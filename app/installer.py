"""`lgeseg setup`: adds the TFX pipeline to the running virtual environment."""

import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata, resources
from pathlib import Path

from filelock import FileLock
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lgeseg import glibc
from lgeseg.schemas.errors import InputError, LgesegError

_HOME = Path(sys.prefix) / "lgeseg-setup"
# Exists only while packages are being installed. It lists those that were whole beforehand.
_JOURNAL = _HOME / "whole-packages.json"


def unsupported_reason() -> str | None:
    """Why TFX cannot be installed on this machine, or None if it can."""
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        return None
    return (
        f"TFX has no wheels for {platform.system()} on {platform.machine()}: training needs "
        "x86-64 Linux. The other commands work here, with a model trained elsewhere."
    )


def pipeline_problem() -> str | None:
    """Why the pipeline cannot run in this environment, or None if it can."""
    if reason := unsupported_reason():
        return reason
    installed = _installed_versions()
    if _JOURNAL.exists() or not all(
        (version := installed.get(canonicalize_name(wanted.name)))
        and wanted.specifier.contains(version)
        for wanted in _pipeline_requirements()
    ):
        return "The TFX pipeline is not installed here yet. Run: lgeseg setup"
    return None


def require_pipeline() -> None:
    if problem := pipeline_problem():
        raise InputError(problem)


def set_up(say: Callable[[str], None]) -> None:
    """Installs the `pipeline` extra. Safe to repeat, and to interrupt at any point."""
    if reason := unsupported_reason():
        say(reason)
        return
    if sys.prefix == sys.base_prefix:
        raise InputError(
            "`lgeseg setup` changes the Python that runs it, so it needs a virtual environment. "
            "Make one with `python3 -m venv .venv` and install lgeseg there."
        )
    _HOME.mkdir(exist_ok=True)
    with FileLock(_HOME / "lock"):
        scratch = _HOME / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        if glibc.is_too_old():
            say(f"TFX needs glibc {glibc.NEEDED}. Adding a private copy to {sys.prefix}")
            glibc.upgrade(_HOME / "glibc", scratch)
        if pipeline_problem():
            say("Installing TFX")
            _install(scratch)
        shutil.rmtree(scratch)
    say("The pipeline is ready.")


def _install(scratch: Path) -> None:
    from uv import find_uv_bin

    installed = _installed_versions()
    if not _JOURNAL.exists():
        (scratch / "journal").write_text(json.dumps(installed))
        (scratch / "journal").replace(_JOURNAL)
    whole = json.loads(_JOURNAL.read_text())
    suspect = [name for name, version in installed.items() if whole.get(name) != version]

    # Packages already here keep their version unless TFX rules it out; new ones take the lock's.
    lock = resources.files("lgeseg").joinpath("requirements.lock").read_text().splitlines()
    pins = scratch / "pins.txt"
    pins.write_text("\n".join(pin for pin in lock if pin.partition("==")[0] not in whole))
    # The older release that TFX asks for has no wheels, so it would need a C++ compiler.
    overrides = scratch / "overrides.txt"
    overrides.write_text("\n".join(pin for pin in lock if pin.startswith("pyfarmhash==")))

    command = [find_uv_bin(), "pip", "install", "--quiet", "--compile-bytecode"]
    command += ["--python", sys.executable, "--cache-dir", str(scratch / "uv")]
    command += ["--constraints", pins.name, "--overrides", overrides.name]
    command += [f"--reinstall-package={name}" for name in suspect]
    command += [f"{wanted.name}{wanted.specifier}" for wanted in _pipeline_requirements()]
    if subprocess.run(command, cwd=scratch, env=os.environ | {"TMPDIR": str(scratch)}).returncode:
        raise LgesegError("TFX could not be installed; see above. Run `lgeseg setup` again.")
    _JOURNAL.unlink()


def _pipeline_requirements() -> list[Requirement]:
    """The base package's requirements and the `pipeline` extra's, as they apply here."""
    requirements = map(Requirement, metadata.requires("lgeseg") or [])
    return [r for r in requirements if not r.marker or r.marker.evaluate({"extra": "pipeline"})]


def _installed_versions() -> dict[str, str]:
    # An interrupted install can leave a distribution's folder without its METADATA file.
    described = (d for d in metadata.distributions() if d.read_text("METADATA"))
    return {canonicalize_name(d.name): d.version for d in described}
