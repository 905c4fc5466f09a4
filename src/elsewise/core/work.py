"""A folder beside the output where a long run keeps its finished parts, so that it can go on after being stopped."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from elsewise.core.drafts import clear_leftovers
from elsewise.core.storage import new_folder, write_file


class Work:
    """Each part is filed under a digest of all that it depends on, so no run can take up another's."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self.folder = out.resolve().with_name(f".{out.resolve().name}.work")

    def recall(self, key: str) -> Any:
        """Return a part, or None if there is no sound one."""
        with suppress(FileNotFoundError, ValueError):
            return json.loads((self.folder / f"{key}.json").read_bytes())
        return None

    def keep(self, key: str, part: Any) -> None:
        write_file(self.folder / f"{key}.json", json.dumps(part).encode(), overwrite=True)

    @contextmanager
    def draft(self, overwrite: bool) -> Iterator[Path]:
        """Yield a folder for the results. If the block ends well, they become the output and the parts are removed."""
        try:
            with new_folder(self._out, overwrite) as draft:
                yield draft
            clear_leftovers(self.folder)
            for part in self.folder.glob("*.json"):
                part.unlink(missing_ok=True)
        finally:
            with suppress(OSError):
                self.folder.rmdir()  # Only if it is empty.


def digest(*parts: Path | bytes | str) -> str:
    """Return a digest of texts, bytes and the contents of files."""
    whole = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        else:
            whole.update(hashlib.sha256(part if isinstance(part, bytes) else ascii(part).encode()).digest())
    return whole.hexdigest()
