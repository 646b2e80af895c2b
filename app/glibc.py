"""Gives one virtual environment the glibc that TFX's wheels need, on systems with an older one.

The environment's `python` becomes a copy that starts through conda-forge's build of glibc, kept
inside the environment. Installers then accept the genuine wheels, and subprocesses inherit it.
"""

import asyncio
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from packaging.version import Version

from lgeseg.schemas.errors import LgesegError

NEEDED = "2.39"
_SYSTEM_LIBRARIES = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64")


def is_too_old() -> bool:
    return Version(platform.libc_ver()[1]) < Version(NEEDED)


def upgrade(folder: Path, scratch: Path) -> None:
    """Installs glibc into `folder`, then swaps the environment's interpreters for ones using it."""
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        _download(folder, scratch)
        (folder / "complete").touch()

    scripts = Path(sysconfig.get_path("scripts"))
    libraries = folder / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
    search = [libraries, folder / "lib", Path(sys.base_prefix) / "lib", *_SYSTEM_LIBRARIES]
    patched = scripts / ".python-patched"
    shutil.copy(Path(sys.executable).resolve(), patched)
    patchelf = folder / "bin" / "patchelf"
    # RPATH, unlike RUNPATH, also applies to the libraries that extension modules load.
    _run(patchelf, "--force-rpath", "--set-rpath", ":".join(map(str, search)), patched)
    _run(patchelf, "--set-interpreter", libraries / "ld-linux-x86-64.so.2", patched)
    _run(patched, "-c", "import ctypes, sqlite3, ssl, zlib")

    # The running interpreter goes last: once it has the new glibc, this function is not called.
    names = {"python", "python3", f"python3.{sys.version_info.minor}"}
    for name in sorted(names, key=lambda name: _is_running(scripts / name)):
        os.link(patched, scratch / name)
        (scratch / name).replace(scripts / name)
    patched.unlink()


def _is_running(interpreter: Path) -> bool:
    return interpreter.name == Path(sys.executable).name


def _download(folder: Path, scratch: Path) -> None:
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            [os.environ.get("LGESEG_CONDA_CHANNEL", "conda-forge")],
            [f"sysroot_linux-64 {NEEDED}.*", "libstdcxx", "patchelf"],
            gateway=rattler.Gateway(cache_dir=scratch / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, folder, cache_dir=scratch / "packages", show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no narrower base class
        raise LgesegError(f"glibc could not be fetched from conda-forge: {error}") from error


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise LgesegError(f"This Python could not be given glibc {NEEDED}: {done.stderr.strip()}")
