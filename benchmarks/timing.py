"""Every measurement runs in a process of its own, so that its peak memory is its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.peak_mb:,.0f} MB"


def whole(*command: object, runs: int = 5) -> Timing:
    """From start to exit: the median time, and the highest peak."""
    timings = [run_once(command)[0] for _ in range(runs)]
    return Timing(median(t.seconds for t in timings), max(t.peak_mb for t in timings))


def inside(python: object, module: str, *arguments: object) -> Timing:
    """The time that a module of this package measures itself, and prints with `serve_cases`."""
    timing, output = run_once((python, "-m", f"benchmarks.{module}", *arguments))
    return Timing(json.loads(output.splitlines()[-1]), timing.peak_mb)


def warm_median(work: Callable[[], object], runs: int = 7, warm_ups: int = 1) -> float:
    seconds = []
    for _ in range(warm_ups + runs):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return median(seconds[warm_ups:])


def serve_cases(cases: Mapping[str, Callable[..., float]]) -> None:
    print(f"\n{cases[sys.argv[1]](*sys.argv[2:])}")


def run_once(command: Sequence[object]) -> tuple[Timing, str]:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{process.args} failed:\n{errors.read()[-3000:]}")
        return Timing(seconds, usage.ru_maxrss / 1024), output.read()
