"""Progress and remarks, on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

SECONDS_BETWEEN_LOG_LINES = 10.0


class Progress:
    """Shows a bar on a terminal or in a notebook, and a line now and then in a log."""

    def __init__(self, shown: bool = True) -> None:
        self.shown = shown

    def say(self, text: str) -> None:
        if self.shown:
            print(text, file=sys.stderr, flush=True)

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
