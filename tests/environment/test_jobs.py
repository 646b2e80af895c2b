"""A job in a process of its own. This Python stands in for the pipeline's."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lgeseg.environment import jobs
from lgeseg.schemas.errors import InputError, PipelineError

JOB = """
import os, time
from pathlib import Path
import lgeseg
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.progress import Progress

def run(does: str, path: Path):
    Progress(note=lgeseg.__path__[0]).report()
    match does:
        case "refuse": raise InputError("No scans.")
        case "crash": 1 / 0
        case "die": os.kill(os.getpid(), 9)
        case "wait":
            try:
                time.sleep(60)
            finally:
                time.sleep(0.5)
                path.touch()
    return [path.name]
"""
PARENT = """
import pathlib, signal, sys
from lgeseg.environment import jobs
signal.signal(signal.SIGINT, signal.default_int_handler)
jobs.pipeline_python = lambda _: pathlib.Path(sys.executable)
jobs.run_job("job:run", {"does": "wait", "path": sys.argv[1]}, lambda p: print(p, flush=True))
"""


@pytest.fixture(autouse=True)
def _job(tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(JOB)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(jobs, "pipeline_python", lambda _: Path(sys.executable))


def test_a_job_runs_a_copy_of_this_code_and_reports_back():
    news = []
    assert jobs.run_job("job:run", {"does": "", "path": Path("a/é")}, news.append) == ["é"]
    [copy] = (Path(progress.note) for progress in news)
    assert copy.name == "lgeseg" and not copy.exists()


@pytest.mark.parametrize(
    ("does", "kind", "message"),
    [
        ("refuse", InputError, "No scans"),
        ("crash", PipelineError, "ZeroDivisionError"),
        ("die", PipelineError, "as when memory runs out"),
    ],
)
def test_a_failure_keeps_its_kind(does, kind, message):
    with pytest.raises(kind, match=message):
        jobs.run_job("job:run", {"does": does, "path": "a"}, lambda _: None)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP])
def test_the_terminal_ends_a_job_and_nothing_is_left(ending, tmp_path):
    words = [sys.executable, "-c", PARENT, tmp_path / "cleaned"]
    with subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as parent:
        copy = Path(parent.stdout.readline().strip())
        time.sleep(0.5)
        os.killpg(parent.pid, ending)
    deadline = time.monotonic() + 20
    while copy.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not copy.exists() and (tmp_path / "cleaned").exists() == (ending == signal.SIGINT)
