"""Writing files and folders whole or not at all, and never over what is not ours."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from elsewise.core.drafts import clear_leftovers, drafting
from elsewise.core.errors import InputError, explained, listing

# Lists what we wrote into a folder, so that overwriting can tell our files from the user's.
INVENTORY = ".elsewise-files"
_LEFT_BY_FILE_BROWSERS = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_folder(folder: Path, overwrite: bool, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse a folder that we could not, or may not, write, and clear up after killed runs. Call it before any work."""
    _check_writable(folder)
    clear_leftovers(folder.resolve().parent, folder.resolve().name)
    for path in filter(None, inputs):
        if Path(path).exists() and Path(path).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"The output {folder} would replace the input {path}. Choose another folder.")
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output is a folder. Choose another name.")
    if folder.resolve() == Path.cwd() or folder.resolve().is_mount():
        raise InputError("The output cannot be the current folder or a mount point. Name a new folder inside it.")
    held = _files_in(folder)
    inventory = folder / INVENTORY
    with explained(f"{inventory} is damaged", "Choose a new or empty folder."):
        ours = {INVENTORY, *json.loads(inventory.read_bytes())} if inventory.is_file() else set()
    if others := sorted(held - ours):
        raise InputError(
            f"{folder} holds other files ({listing(others, 3)}), which are never overwritten. "
            "Choose a new or empty folder."
        )
    if held and not overwrite:
        raise InputError(
            f"{folder} holds earlier results. Choose a new folder, or replace them with --overwrite "
            "(overwrite=True in Python)."
        )


@contextmanager
def new_folder(folder: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a draft folder, which takes the place of `folder` once the block has ended well."""
    check_folder(folder, overwrite)
    with drafting(folder.resolve()) as draft:
        draft.path.mkdir()
        yield draft.path
        (draft.path / INVENTORY).write_text(as_json(sorted(_files_in(draft.path))))
        draft.flush()
        check_folder(folder, overwrite)  # The user may have put files there while we worked.
        draft.publish()


def write_file(path: Path, content: bytes, overwrite: bool = False) -> None:
    """Write a file so that it is either whole or as it was before."""
    check_file(path, overwrite)
    with drafting(path) as draft:
        draft.path.write_bytes(content)
        draft.flush()
        draft.publish()


def check_file(path: Path, overwrite: bool) -> None:
    """Refuse a file that we could not, or may not, write, and clear up after killed runs."""
    _check_writable(path)
    clear_leftovers(path.parent, path.name)
    if path.is_dir():
        raise InputError(f"{path} is a folder, and the output is a file. Choose another name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or replace it with overwrite=True.")


def as_json(data: Any) -> str:
    """Return strict JSON: a NaN is a fault of ours, not something to pass on."""
    return json.dumps(data, indent=1, allow_nan=False)


def _check_writable(path: Path) -> None:
    with explained(f"Cannot write {path}", "Choose another place."):
        parent = next((above for above in path.resolve().parents if above.exists()), path)
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {path}, since {parent} is not a writable folder. Choose another place.")


def _files_in(folder: Path) -> set[str]:
    return {
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if (path.is_symlink() or not path.is_dir()) and path.name not in _LEFT_BY_FILE_BROWSERS
    }
