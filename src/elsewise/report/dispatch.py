"""`elsewise.report` and `elsewise.save_results`: a page, or a results folder, for an answer of any kind."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from elsewise.attribution.answer import AttributionAnswer
from elsewise.core.errors import InputError
from elsewise.core.storage import check_file, check_folder, new_folder, write_file
from elsewise.maps.answer import MapAnswer
from elsewise.maps.regional_answer import RegionTables
from elsewise.report import attribution_pages, pages, regions, results
from elsewise.report.folders import write_summary_and_page

_PAGES: dict[type, Callable[[Any], str]] = {
    MapAnswer: pages.answer_page,
    AttributionAnswer: attribution_pages.answer_page,
    RegionTables: regions.tables_page,
}


def report(answer: Any, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Write the page for what `explain` or `regions` returned. A list of attribution answers compares them."""
    kind, path = _kind_of(answer), Path(path).expanduser()
    check_file(path, overwrite)
    write_file(path, _PAGES[kind](answer).encode(errors="replace"), overwrite)
    return path


def save_results(answer: Any, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Write the folder that the command line writes: the page, the summary, and every map as a file."""
    kind, folder = _kind_of(answer), Path(folder).expanduser()
    answers = answer if isinstance(answer, list | tuple) else [answer]
    check_folder(folder, overwrite, () if kind is RegionTables else answers[0].files or ())
    with new_folder(folder, overwrite) as draft:
        if kind is MapAnswer:
            results.write_whole(answer, draft)
        elif kind is RegionTables:
            regions.write_tables(answer, draft)
            write_summary_and_page(draft, {"regions": answer.summary}, regions.tables_page(answer))
        else:
            comparison = attribution_pages.compared(answers)
            summary = comparison.summary() | {"answers": attribution_pages.write_maps(answers, draft, len(answers) > 1)}
            write_summary_and_page(draft, summary, comparison.page(summary))
    return folder


def _kind_of(answer: Any) -> type:
    compared = isinstance(answer, list | tuple) and {type(each) for each in answer} == {AttributionAnswer}
    first = answer[0] if compared else answer
    if type(first) not in _PAGES or not len(first):
        raise InputError("A report is made from an answer with at least one row. Pass what explain() returned.")
    return type(first)
