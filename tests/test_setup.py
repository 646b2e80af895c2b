import json
import subprocess
import sys

import pytest

from lgeseg import installer

from support import REPOSITORY, needs_pipeline


def test_arm_is_told_why_it_cannot_train(monkeypatch, command, tmp_path):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    status, output, _ = command("setup")
    assert status == 0 and "no wheels for Linux on aarch64" in output
    status, _, errors = command("train", tmp_path, "--out", tmp_path)
    assert status == 2 and "training needs x86-64 Linux" in errors


@needs_pipeline
def test_setup_changes_no_python_outside_a_virtual_environment(monkeypatch, command):
    monkeypatch.setattr(sys, "base_prefix", sys.prefix)
    status, _, errors = command("setup")
    assert status == 2 and "needs a virtual environment" in errors


@needs_pipeline
def test_an_interrupted_setup_installs_again_what_it_had_begun(monkeypatch, command, tmp_path):
    whole = {name: v for name, v in installer._installed_versions().items() if name != "tfx"}
    (tmp_path / "journal").write_text(json.dumps(whole))
    monkeypatch.setattr(installer, "_HOME", tmp_path)
    monkeypatch.setattr(installer, "_JOURNAL", tmp_path / "journal")
    assert "Run: lgeseg setup" in command("train", tmp_path, "--out", tmp_path)[2]

    calls = []
    done = subprocess.CompletedProcess([], 0)
    monkeypatch.setattr(subprocess, "run", lambda words, **_: calls.append(words) or done)
    assert command("setup")[0] == command("setup")[0] == 0
    [words] = calls
    assert [word for word in words if "reinstall" in word] == ["--reinstall-package=tfx"]


def test_the_lock_names_no_registry():
    assert "://" not in (REPOSITORY / "app/requirements.lock").read_text()


@pytest.mark.parametrize("library", ["tensorflow", "numpy", "pydantic"])
def test_help_loads_no_heavy_library(library):
    code = f"import sys, lgeseg.cli; sys.exit({library!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
