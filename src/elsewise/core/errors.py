"""The error for input that the user can mend, and the wording that such errors share."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the cause and the cure; the command line prints it and exits with 2."""


@contextmanager
def explained(cause: str, cure: str) -> Iterator[None]:
    """Turn a failure in the user's code, or in a library that reads their file, into an `InputError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if is_disk_full(error):
            raise
        raise InputError(f"{cause} ({brief(error)}). {cure}") from error


def is_disk_full(error: BaseException) -> bool:
    """Say whether a write found no room: on the disk, in a quota, or within the limit of one file's size."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def brief(error: BaseException) -> str:
    """Return an error's kind and first line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300].rstrip('.')}" if lines else type(error).__name__


def listing(items: Iterable[object], most: int = 10) -> str:
    """Return the first few items, and how many more there are."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def dimensions(shape: Iterable[int]) -> str:
    """Return a shape as people write it, such as 1×28×28."""
    return "×".join(map(str, shape))


def suggestion(wanted: object, known: Iterable[object], question: str = "Did you mean {}?") -> str:
    """Return a question about the nearest of `known`, after a space; or nothing if none is near."""
    spellings = {str(name).casefold(): name for name in known}
    close = difflib.get_close_matches(str(wanted).casefold(), spellings, 1)
    return " " + question.format(repr(spellings[close[0]])) if close else ""
