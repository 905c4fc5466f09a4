"""Filling a template, so that the page needs no other file and no name can break it."""

import base64
from typing import Any

import jinja2
import numpy as np

from elsewise.core.version import VERSION
from elsewise.files.pictures import png_bytes
from elsewise.report import pixels


def render(template: str, **values: Any) -> str:
    """Return a page. Every template may also use `version`, and the `colours` of signed maps."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("elsewise.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    colours = [pixels.NEGATIVE, pixels.ZERO, pixels.POSITIVE]
    return templates.get_template(template).render(version=VERSION, colours=colours, **values)


def data_uri(picture: np.ndarray) -> str:
    return "data:image/png;base64," + base64.b64encode(png_bytes(picture)).decode()
