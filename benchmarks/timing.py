"""Every measurement runs in a process of its own, so that its peak memory is its own."""

import json
import resource
import subprocess
import sys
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
    return _summary([run_once(command)[0] for _ in range(runs)])


def in_turns(*cases: Callable[[], Timing], rounds: int = 3) -> list[Timing]:
    """Taking turns spreads a shared machine's slow spells over all the cases."""
    timings = [[case() for case in cases] for _ in range(rounds)]
    return [_summary(own) for own in zip(*timings, strict=True)]


def _summary(timings: Sequence[Timing]) -> Timing:
    return Timing(median(t.seconds for t in timings), max(t.peak_mb for t in timings))


def inside(python: object, module: str, *arguments: object) -> Timing:
    """The time that a module of this package measures itself, and prints with `serve_cases`."""
    words = python if isinstance(python, tuple) else (python,)
    timing, output = run_once((*words, "-m", f"benchmarks.{module}", *arguments))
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
    """Through a small process, since a child's peak memory starts at that of its parent."""
    words = [sys.executable, "-m", __name__, *map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-3000:]}")
    output, _, last = done.stdout.rstrip().rpartition("\n")
    return Timing(*json.loads(last)), output.rstrip()


if __name__ == "__main__":
    began = time.perf_counter()
    status = subprocess.call(sys.argv[1:])
    peak_kb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"\n{[time.perf_counter() - began, peak_kb / 1024]}")
    sys.exit(status)
