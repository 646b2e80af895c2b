"""The package as importers, editors and installers meet it."""

import ast
import shutil
import subprocess
import sys
import zipfile

import jedi
import pytest
from uv import find_uv_bin

import lgeseg

from support import REPOSITORY


@pytest.mark.parametrize("library", ["tensorflow", "numpy", "pydantic"])
def test_help_loads_no_heavy_library(library):
    code = f"import sys, lgeseg.cli; sys.exit({library!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_version(command):
    assert command("--version")[:2] == (0, f"lgeseg {lgeseg.__version__}\n")


def test_a_library_that_fails_to_load_is_named(tmp_path):
    (tmp_path / "tensorflow.py").write_text("import numpy; numpy.gone")
    code = "from lgeseg import Segmenter; Segmenter('.')"
    (tmp_path / "saved_model.pb").touch()
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert "has no attribute 'gone'" in done.stderr.splitlines()[-1]


def test_an_editor_follows_each_import_of_the_dag(monkeypatch):
    dag = REPOSITORY / "pipeline/dag.py"
    monkeypatch.chdir(REPOSITORY)
    # With nothing installed: only what the clone itself tells Jedi.
    project = jedi.Project(REPOSITORY, sys_path=jedi.get_default_project().added_sys_path)
    script = jedi.Script(path=dag, project=project)
    imports = [n for n in ast.parse(dag.read_text()).body if isinstance(n, ast.ImportFrom)]
    names = [name for one in imports if one.module.startswith("lgeseg") for name in one.names]
    for name in names:
        [found] = script.goto(name.lineno, name.col_offset, follow_imports=True)
        assert found.module_path.resolve().is_relative_to(REPOSITORY) and found.module_path != dag
    assert len(names) > 10


@pytest.mark.slow
def test_the_wheel_is_whole_when_built_without_symbolic_links(tmp_path):
    package, expected = REPOSITORY / "src/lgeseg", set()
    shutil.copytree(package, tmp_path / "src/lgeseg", symlinks=True)
    for link in (path for path in package.iterdir() if path.is_symlink()):
        shutil.copytree(link, tmp_path / link.name)
        # As git checks a link out with core.symlinks=false.
        (tmp_path / "src/lgeseg" / link.name).unlink()
        (tmp_path / "src/lgeseg" / link.name).write_text(str(link.readlink()))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, tmp_path)
    for path in package.rglob("*", recurse_symlinks=True):
        if path.is_file() and path.suffix not in (".pyc", ".yaml") and path.name != "Dockerfile":
            expected.add(path.relative_to(package.parent).as_posix())

    subprocess.run([find_uv_bin(), "build", "--quiet", "--wheel"], cwd=tmp_path, check=True)
    [wheel] = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("lgeseg/")} == expected
        [metadata] = (archive.read(n).decode() for n in archive.namelist() if "/METADATA" in n)
    assert "License-Expression: Apache-2.0 AND CC-BY-NC-SA-4.0" in metadata
