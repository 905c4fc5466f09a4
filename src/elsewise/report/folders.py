"""What every results folder is written with."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from elsewise.core.storage import as_json


def write_summary_and_page(folder: Path, summary: dict[str, Any], page: str) -> None:
    (folder / "summary.json").write_text(as_json(summary), "utf-8")
    (folder / "report.html").write_text(page, "utf-8", errors="replace")


def npy_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def write_into(folder: Path, name: str, content: bytes) -> str:
    """Write a file, with any subfolders in its name, and return that name."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return name
