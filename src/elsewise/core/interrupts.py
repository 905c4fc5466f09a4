"""Holding back Ctrl-C and SIGTERM until work can be put down safely."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether a stop was asked for; the block should then save and end.

    Leaving the block raises `KeyboardInterrupt` or `SystemExit`. A second signal does so at once.
    """
    caught: list[int] = []

    def note(number: int, _frame: FrameType | None) -> None:
        if caught:
            raise _stop(number)
        caught.append(number)

    # Python delivers signals to the main thread alone.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {n: signal.signal(n, note) for n in numbers if signal.getsignal(n) is not None}
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if caught:
        raise _stop(caught[0])


def _stop(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
