"""Filling a template, so that the page needs no other file and no name can break it."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from elsewise.core.storage import as_json
from elsewise.core.version import VERSION
from elsewise.files.pictures import png_bytes

# Blue and orange, which colour-blind readers can tell apart.
NEGATIVE, ZERO, POSITIVE = (33, 102, 172), (247, 247, 247), (214, 96, 0)


def render(template: str, **values: Any) -> str:
    """Return a page. Every template may also use `version`, and the `colours` of signed maps."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("elsewise.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    colours = [NEGATIVE, ZERO, POSITIVE]
    return templates.get_template(template).render(version=VERSION, colours=colours, **values)


def write_summary_and_page(folder: Path, summary: dict[str, Any], page: str) -> None:
    (folder / "summary.json").write_text(as_json(summary), "utf-8")
    (folder / "report.html").write_text(page, "utf-8", errors="replace")


def data_uri(picture: np.ndarray) -> str:
    return inlined(png_bytes(picture))


def inlined(content: bytes, media: str = "image/png") -> str:
    """Return a file as a data URI."""
    return f"data:{media};base64,{base64.b64encode(content).decode()}"
