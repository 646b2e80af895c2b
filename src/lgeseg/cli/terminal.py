"""What the user sees while work runs: stages and progress, with libraries' chatter kept away."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from rich import progress as bars
from rich.console import Console

from lgeseg.schemas.progress import OnProgress, Progress

# Without a terminal to redraw, progress is a new line this often.
_LINE_EVERY_S = 30


def console(file: TextIO | None = None) -> Console:
    """Prints text as it is: brackets in a file's name are not markup, and paths are not wrapped."""
    return Console(file=file, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def chatter_to(log: Path | None) -> Iterator[Console]:
    """Sends all output to `log`, or nowhere, and yields a console that still reaches the user.

    It moves the file descriptors, since much of the chatter comes from C++.
    """
    streams = {1: sys.stdout, 2: sys.stderr}
    kept = {number: os.dup(number) for number in streams}

    def redirect(targets: dict[int, int]) -> None:
        for number, stream in streams.items():
            try:
                stream.flush()
            finally:
                os.dup2(targets[number], number)

    with (
        Path(log or os.devnull).open("ab") as sink,
        os.fdopen(kept[1], "w", errors="backslashreplace") as screen,
        os.fdopen(kept[2], "w"),
    ):
        redirect(dict.fromkeys(streams, sink.fileno()))
        try:
            yield console(screen)
        finally:
            redirect(kept)


@contextmanager
def showing_progress(screen: Console) -> Iterator[OnProgress]:
    display = _Display(screen)
    with display.bars:
        yield display.show
    display.end_stage()


class _Display:
    def __init__(self, screen: Console) -> None:
        self._screen = screen
        self.bars = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TextColumn("{task.fields[news]}", markup=False),
            console=screen,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not screen.is_terminal,
        )
        self._stage = ""
        self._task = self.bars.add_task("", total=None, news="")
        self._began = self._last_line = time.monotonic()
        self._first: tuple[float, int] | None = None
        self._done = 0
        self._total: int | None = None

    def show(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.training_left_s is not None:
            self._screen.print(f"    {progress}")
            return
        if progress.stage:
            self.end_stage()
            self._stage, self._began, self._last_line, self._first = progress.stage, now, now, None
            self.bars.remove_task(self._task)
            self._task = self.bars.add_task(progress.stage, total=None, news=progress.note)
            if progress.note and not self._screen.is_terminal:
                self._screen.print(f"    {progress}")
            return
        news = f"{progress}{self._time_left(progress, now)}"
        self.bars.update(self._task, completed=progress.done, total=progress.total, news=news)
        if not self._screen.is_terminal and now - self._last_line >= _LINE_EVERY_S:
            self._last_line = now
            self._screen.print(f"    {self._stage}: {news}")

    def end_stage(self) -> None:
        if self._stage:
            self._screen.print(f"  {self._stage:<22}{_clock(time.monotonic() - self._began):>8}")

    def _time_left(self, progress: Progress, now: float) -> str:
        # Timed from the first report, since a resumed stage does not start at zero. A stage that
        # trains several networks counts anew for each.
        if progress.total != self._total or progress.done < self._done:
            self._first = None
        self._done, self._total = progress.done, progress.total
        since, done_then = self._first = self._first or (now, progress.done)
        if not progress.total or progress.done <= done_then:
            return ""
        rate = (progress.done - done_then) / (now - since)
        return f", {_clock((progress.total - progress.done) / rate)} left"


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02d}"
