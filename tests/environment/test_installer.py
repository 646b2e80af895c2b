import subprocess
import sys
from pathlib import Path

import pytest

from lgeseg.environment import installer
from lgeseg.schemas.errors import LgesegError

from support import REPOSITORY


def test_arm_is_told_why_it_cannot_train(monkeypatch, command, tmp_path):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    status, output, _ = command("setup")
    assert status == 0 and "no wheels for Linux on aarch64" in output
    status, _, errors = command("train", tmp_path, "--out", tmp_path)
    assert status == 2 and "training needs x86-64 Linux" in errors


@pytest.fixture
def installs(monkeypatch, tmp_path):
    """The commands given to uv, which fetches nothing here. It ends with each of `statuses`."""

    class Installs(list):
        statuses = ()

    def fetch(specs, prefix, cache):
        (prefix / "bin").mkdir(parents=True)
        cache.mkdir(parents=True, exist_ok=True)

    def run(words, **_):
        calls.append(words)
        return subprocess.CompletedProcess(words, next(iter(calls.statuses), 0), "", "no route")

    calls = Installs()
    monkeypatch.setenv("LGESEG_HOME", str(tmp_path / "my home"))
    monkeypatch.setattr(installer, "unsupported_reason", lambda: None)
    monkeypatch.setattr(installer, "_has_nvidia_driver", lambda: False)
    monkeypatch.setattr(installer.glibc, "is_too_old", lambda: False)
    monkeypatch.setattr(installer.conda_forge, "install", fetch)
    monkeypatch.setattr(subprocess, "run", run)
    return calls


def test_a_failed_setup_starts_clean_and_a_finished_one_is_kept(installs, command, tmp_path):
    installs.statuses = iter([1])
    with pytest.raises(LgesegError, match="no route"):
        installer.pipeline_python(lambda _: None)
    [half] = (tmp_path / "my home").glob("*/bin")
    (half / "left over").touch()

    assert "Installing TFX" in command("setup")[1]
    assert Path(command("setup", "--show-python")[1].strip()) == half / "python"
    assert len(installs) == 2 and not list(half.iterdir())


def test_a_moved_environment_is_made_again(installs, monkeypatch, tmp_path):
    installer.pipeline_python(lambda _: None)
    monkeypatch.setenv("LGESEG_HOME", str((tmp_path / "my home").rename(tmp_path / "moved")))
    assert installer.pipeline_python(lambda _: None).is_relative_to(tmp_path / "moved")
    assert len(installs) == 2


def test_a_machine_with_a_gpu_gets_its_own_environment_with_cuda(installs, monkeypatch):
    plain = installer.pipeline_python(lambda _: None)
    monkeypatch.setattr(installer, "_has_nvidia_driver", lambda: True)
    assert installer.pipeline_python(lambda _: None) != plain
    assert ["cuda.lock" in words for words in installs] == [False, True]


def test_a_python_that_has_tfx_is_used_in_place(installs, monkeypatch):
    monkeypatch.setattr(installer, "find_spec", lambda name: name == "tfx")
    assert installer.pipeline_python(lambda _: None) == Path(sys.executable) and not installs


def test_the_locks_name_no_registry():
    locks = [REPOSITORY / "requirements.lock", *REPOSITORY.glob("src/lgeseg/environment/*.lock")]
    assert ["://" in lock.read_text() for lock in locks] == [False] * 3
