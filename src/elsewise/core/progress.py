"""Progress and remarks, on stderr."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

from rich import progress as bars
from rich.console import Console

SECONDS_BETWEEN_LOG_LINES = 10.0
Part = TypeVar("Part", bound=Sized)


class Progress:
    """Shows a bar on a terminal or in a notebook, and a line now and then in a log."""

    def __init__(self, shown: bool = True) -> None:
        self.shown = shown

    def say(self, text: str) -> None:
        if self.shown:
            print(text, file=sys.stderr, flush=True)

    @contextmanager
    def following(self, title: str, parts: Iterable[Part], rows: int) -> Iterator[Iterator[Part]]:
        """Yield `parts`, which show how many of `rows` they have held so far."""

        def followed(show: Callable[[float, str], None]) -> Iterator[Part]:
            done = 0
            for part in parts:
                yield part
                done += len(part)
                show(done / rows, "")

        with self.task(title) as show:
            yield followed(show)

    @contextmanager
    def task(self, title: str) -> Iterator[Callable[[float, str], None]]:
        """Yield a function that takes the share done and a remark."""
        console = Console(stderr=True)
        if self.shown and (console.is_terminal or console.is_jupyter):
            remark_column = bars.TextColumn("{task.fields[remark]}", markup=False)
            columns = (title, bars.BarColumn(), bars.TaskProgressColumn(), remark_column)
            with bars.Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
                task = bar.add_task(title, total=1.0, remark="")
                yield lambda share, remark: bar.update(task, completed=share, remark=remark)
            return
        last = time.monotonic()

        def log(share: float, remark: str) -> None:
            nonlocal last
            if time.monotonic() - last >= SECONDS_BETWEEN_LOG_LINES:
                last = time.monotonic()
                self.say(f"{title}: {share:.0%} {remark}".rstrip())

        yield log
