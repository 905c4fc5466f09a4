"""`elsewise.report`: one HTML file that needs nothing else, for an answer of any kind."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from elsewise.attribution.answer import AttributionAnswer
from elsewise.core.errors import InputError
from elsewise.core.storage import check_file, write_file
from elsewise.maps.answer import MapAnswer
from elsewise.report import attribution_pages, pages

_PAGES: dict[type, Callable[[Any], str]] = {
    MapAnswer: pages.answer_page,
    AttributionAnswer: attribution_pages.answer_page,
}


def report(answer: Any, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Write the page for what an explainer's `explain` returned. A list of attribution answers compares them."""
    compared = isinstance(answer, list | tuple) and {type(each) for each in answer} == {AttributionAnswer}
    first = answer[0] if compared else answer
    if type(first) not in _PAGES or not len(first):
        raise InputError("A report is made from an answer with at least one row. Pass what explain() returned.")
    path = Path(path).expanduser()
    check_file(path, overwrite)
    write_file(path, _PAGES[type(first)](answer).encode(errors="replace"), overwrite)
    return path
