"""Gives the pipeline's Python the glibc that TFX's wheels need, on systems with an older one.

The interpreter is changed to start through conda-forge's build of glibc, which lies in its own
folder. Installers then accept the genuine wheels, and subprocesses inherit it.
"""

import platform
import shutil
import subprocess
from pathlib import Path

from lgeseg.schemas.errors import LgesegError

NEEDED = (2, 39)
PACKAGES = ("sysroot_linux-64 2.39.*", "patchelf")
_SYSTEM_LIBRARIES = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64")


def is_too_old() -> bool:
    return tuple(int(part) for part in platform.libc_ver()[1].split(".") if part) < NEEDED


def link(python: Path, prefix: Path) -> None:
    """`prefix` holds both `python` and `PACKAGES`."""
    libraries = prefix / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
    search = [libraries, prefix / "lib", *_SYSTEM_LIBRARIES]
    # The installed file may be a hard link into the cache of downloads.
    patched = Path(shutil.copy(python, python.with_name("patched")))
    patchelf = prefix / "bin" / "patchelf"
    # RPATH, unlike RUNPATH, also applies to the libraries that extension modules load.
    _run(patchelf, "--force-rpath", "--set-rpath", ":".join(map(str, search)), patched)
    _run(patchelf, "--set-interpreter", libraries / "ld-linux-x86-64.so.2", patched)
    _run(patched, "-I", "-c", "import ctypes, sqlite3, ssl, zlib")
    patched.replace(python.resolve())


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise LgesegError(f"The pipeline's Python could not be given glibc: {done.stderr.strip()}")
