"""The hidden draft beside an output: how it is told from one that a killed run left, and how it takes its place."""

import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from elsewise.core.errors import is_disk_full

_OURS = re.compile(r"\.(.+)\.(?:lock|partial|earlier)-([0-9a-f]{8})", re.DOTALL)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_FLUSHES_AT_ONCE = 32


@dataclass(frozen=True)
class Draft:
    """Its run holds a lock, which the system lets go however the run ends."""

    final: Path
    token: str

    @property
    def path(self) -> Path:
        return self._beside("partial")

    @property
    def lock(self) -> Path:
        return self._beside("lock")

    def flush(self) -> None:
        """Without this, a power cut after the rename could leave empty files in place of the earlier results."""
        if self.path.is_dir():
            _flush_tree(self.path)
        else:
            _flush_files([self.path])

    def publish(self) -> None:
        """Put the draft in the place of the output."""
        # Where locks do not reach from one machine to another, a run there may have taken ours for dead.
        if not self.lock.exists():
            raise OSError(f"The unfinished {self.final} was removed, perhaps by another run. Run the command again.")
        if not (self.final.is_dir() and self.path.is_dir()):
            self.path.replace(self.final)
        elif not _exchanged(self.path, self.final):
            self.final.rename(self._beside("earlier"))
            self.path.rename(self.final)
        _flush_folder(self.final.parent)

    def clear(self) -> None:
        """Remove all but the output. If it had been moved aside and not yet replaced, move it back."""
        earlier = self._beside("earlier")
        # With the draft gone, the earlier folder was replaced, and may be half deleted.
        if earlier.exists() and self.path.exists() and not any(self.final.glob("*")):
            earlier.rename(self.final)
        if self.path.is_file():
            self.path.unlink()
        for folder in (self.path, earlier):
            shutil.rmtree(folder, ignore_errors=True)

    def _beside(self, role: str) -> Path:
        # Beside it, because only a rename within one file system is atomic.
        return self.final.with_name(f".{self.final.name}.{role}-{self.token}")


@contextmanager
def drafting(final: Path) -> Iterator[Draft]:
    """Yield a draft that is not yet made. Whatever is left of it afterwards is cleared away."""
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        while True:
            draft = Draft(final, secrets.token_hex(4))
            try:
                with draft.lock.open("xb") as lock:
                    _locked(lock, wait=True)
                    if draft.lock.exists():  # Or else another run cleared it in the moment before we held it.
                        try:
                            yield draft
                        finally:
                            draft.clear()
                        return
            finally:
                draft.lock.unlink(missing_ok=True)
    except OSError as error:
        if is_disk_full(error) and (error.filename is None or f".{final.name}." in str(error.filename)):
            error.filename = str(final)  # The user does not know the draft by name.
        raise


def clear_leftovers(folder: Path, name: str | None = None) -> None:
    """Clear away the drafts that killed runs left in `folder`: those of the output `name`, or all."""
    found = set()
    with suppress(OSError):
        found = {(ours[1], ours[2]) for entry in os.listdir(folder) if (ours := _OURS.fullmatch(entry))}  # noqa: PTH208
    for output, token in found:
        if name in (None, output):
            draft = Draft(folder / output, token)
            with suppress(OSError), draft.lock.open("ab") as lock:  # It may be another user's.
                if _locked(lock, wait=False):
                    draft.clear()
                    draft.lock.unlink()


def _locked(file: IO[bytes], wait: bool) -> bool:
    """Say whether we now hold the file. Where there are no locks nobody does, and no run clears another's draft."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            return True
    return False


def _exchanged(first: Path, second: Path) -> bool:
    """Swap two folders in one step, which Linux can do on local disks."""
    if sys.platform != "linux":
        return False
    import ctypes

    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    return swap is not None and swap(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0


def _flush_tree(folder: Path) -> None:
    from concurrent.futures import ThreadPoolExecutor

    tree = list(os.walk(folder))
    files = [Path(parent, name) for parent, _, names in tree for name in names]
    # A disk serves many waiting flushes with one write.
    with ThreadPoolExecutor(_FLUSHES_AT_ONCE) as pool:
        list(pool.map(_flush_files, [files[start::_FLUSHES_AT_ONCE] for start in range(_FLUSHES_AT_ONCE)]))
    for parent, _, _ in tree:
        _flush_folder(parent)


def _flush_files(paths: list[Path]) -> None:
    for path in paths:
        with path.open("r+b", buffering=0) as file:
            os.fsync(file.fileno())


def _flush_folder(folder: Path | str) -> None:
    with suppress(OSError):  # Windows and some network disks cannot.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
