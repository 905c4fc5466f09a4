"""`elsewise.report` and `elsewise.save_results`: a page, or a results folder, for an answer of any kind."""

import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import Any

from elsewise.core.errors import InputError
from elsewise.core.storage import check_file, check_folder, new_folder, write_file

# For each kind of answer, the module with its `answer_page` and `write_results`. By name, so that a report on a table
# does not import torch.
_WRITERS = {
    "AttributionAnswer": "attribution_pages",
    "Audit": "audits",
    "ConceptAnswer": "concept_pages",
    "MapAnswer": "results",
    "Plans": "plans",
    "RegionTables": "regions",
    "SwapAnswer": "swap_pages",
}


def report(answer: Any, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Write the page for an answer of any kind. A list of attribution answers compares them."""
    writer, path = _writer_of(answer), Path(path).expanduser()
    check_file(path, overwrite)
    write_file(path, writer.answer_page(answer).encode(errors="replace"), overwrite)
    return path


def save_results(answer: Any, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Write the folder that the command line writes: the page, the summary, and the results as files."""
    writer, folder = _writer_of(answer), Path(folder).expanduser()
    check_folder(folder, overwrite, getattr(_first(answer), "files", None) or ())
    with new_folder(folder, overwrite) as draft:
        writer.write_results(answer, draft)
    return folder


def _first(answer: Any) -> Any:
    compared = isinstance(answer, list | tuple) and {type(each).__name__ for each in answer} == {"AttributionAnswer"}
    return answer[0] if compared else answer


def _writer_of(answer: Any) -> ModuleType:
    first = _first(answer)
    if type(first).__name__ not in _WRITERS or not len(first):
        raise InputError("A report is made from an answer with at least one row. Pass what explain() returned.")
    return importlib.import_module(f"elsewise.report.{_WRITERS[type(first).__name__]}")
