"""Installs packages from conda-forge into a folder.

The Makefile runs this file as a script, before there is a Python that lgeseg can be installed in.
"""

import asyncio
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path


def install(specs: Sequence[str], prefix: Path, cache: Path) -> None:
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            [os.environ.get("LGESEG_CONDA_CHANNEL", "conda-forge")],
            specs,
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)

    asyncio.run(solve_and_install())


if __name__ == "__main__":
    print(f"Fetching {sys.argv[2]} from conda-forge")
    with tempfile.TemporaryDirectory() as scratch:
        install(sys.argv[2:], Path(sys.argv[1]).absolute(), Path(scratch))
