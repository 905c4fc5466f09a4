"""A results folder: its summary, its pages, and the only way to any file in it."""

import json
from pathlib import Path
from typing import Any

from elsewise.core.errors import InputError, explained, listing

_CURE = "Give the folder that a command wrote as its --out, or that ew.save_results wrote."


class Folder:
    def __init__(self, path: Path) -> None:
        with explained(f"{path} cannot be opened", _CURE):
            self.path = path.expanduser().resolve()
            _check_is_results(self.path)
        self.stamp = self.current_stamp()
        with self.reading():
            self.summary: dict[str, Any] = {**json.loads(self.file("summary.json").read_bytes())}
        self.pages = self._pages()

    def current_stamp(self) -> str:
        """Return what changes when the results are replaced."""
        found = self.file("summary.json").stat()
        return f"{found.st_ino}-{found.st_mtime_ns}-{found.st_size}"

    def reading(self) -> Any:
        return explained(f"{self.path / 'summary.json'} is damaged, or is not ours", "Write the results again.")

    def file(self, name: str) -> Path:
        """Return a file that lies inside. The name may come from a request, or from somebody else's summary."""
        if (found := self._inside(name)) is None:
            raise InputError(f"There is no file {name} inside {self.path}. Copy the whole folder, or write it again.")
        return found

    def _inside(self, name: str) -> Path | None:
        # Judged before it is resolved too, since on Windows merely resolving a network path makes a connection.
        if Path(name).anchor or ".." in Path(name).parts:
            return None
        try:
            path = (self.path / name).resolve()
            return path if path.is_relative_to(self.path) and path.is_file() else None
        except (OSError, ValueError, RuntimeError):
            return None

    def _pages(self) -> dict[str, str]:
        """Return the file of each page by its title. A demo keeps further reports in subfolders."""
        below = sorted(page.parent.name for page in self.path.glob("[!.]*/report.html"))
        pages = {"Report": "report.html", "Report on the plans": "plans.html"}
        pages |= {f"Report: {name}": f"{name}/report.html" for name in below}
        return {title: name for title, name in pages.items() if self._inside(name)}


def _check_is_results(path: Path) -> None:
    if path.is_file():
        raise InputError(f"{path} is a file. {_CURE}")
    if not path.is_dir():
        raise InputError(f"There is no folder {path}. {_CURE}")
    if (path / "summary.json").is_file():
        return
    if (path / "manifest.json").is_file() and any(path.glob("*.safetensors")):
        raise InputError(f"{path} is a saved explainer, which holds no results. Explain with it, and view that --out.")
    below = sorted(summary.parent.name for summary in path.glob("[!.]*/summary.json"))
    cure = f"Give one of the results in it: {listing(below)}." if below else _CURE
    raise InputError(f"{path} holds no results, since it has no summary.json. {cure}")
