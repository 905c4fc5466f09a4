"""A results folder: `report.html`, `summary.json`, and each map and counterfactual as a file."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elsewise.core.progress import Progress
from elsewise.maps.answer import MapAnswer
from elsewise.maps.asking import Sitting
from elsewise.maps.stages import path_questions
from elsewise.nets.rows import joined
from elsewise.report.folders import distinct, write_image
from elsewise.report.pages import page
from elsewise.report.rendering import write_summary_and_page
from elsewise.report.strips import paths_in, write_path
from elsewise.report.summaries import answer_rows
from elsewise.report.tally import Tally

if TYPE_CHECKING:
    from elsewise.report.regions_command import RegionsRun


def write_answers(answer: MapAnswer, folder: Path, several_each: bool) -> list[dict[str, Any]]:
    """Write each row's files, and return its entry for the summary."""
    rows, parts, answer = answer_rows(answer), answer, answer.whole or answer
    for number, (row, name) in enumerate(zip(rows, _file_names(answer.names, answer.target.tolist(), several_each))):
        row["map"] = write_image(folder, f"maps/{name}", answer.maps, answer, number)
        row["counterfactual"] = write_image(
            folder, f"counterfactuals/{name}", answer.counterfactuals, answer, number, as_picture=True
        )
        if "decisive" in row:
            row["decisive"]["map"] = write_image(folder, f"decisive/{name}", parts.maps, answer, number)
    return rows


def write_parts(
    parts: Iterable[MapAnswer], tally: Tally, folder: Path, several_each: bool, regions: "RegionsRun | None" = None
) -> dict[str, Any]:
    """Count and write an answer that comes in parts, and return the summary."""
    rows = []
    for part in parts:
        tally.add(part)
        if regions:
            regions.add(part)
        rows += write_answers(part, folder, several_each)
    return tally.summary() | {"answers": rows} | ({"regions": regions.write(folder)} if regions else {})


def write_paths(sitting: Sitting, stops: list[Any], steps: int, tally: Tally, folder: Path) -> list[dict[str, Any]]:
    """Draw and write each image's path, a few at a time. With one stop, it starts from the image's own class."""
    *before, target = stops
    questions = path_questions(sitting, before[0] if before else None, before[1:], target, steps)
    length, entries = len(questions) // len(sitting.images), []
    at_once = length * max(1, sitting.editor.network.batch_size // length)
    with Progress().task("Drawing the paths") as show:
        for start in range(0, len(questions), at_once):
            for path in paths_in(joined(list(sitting.answers(questions[start : start + at_once])))):
                tally.add_path(path)
                entries.append(write_path(path, folder, path.names[0]))
            show(len(entries) / len(sitting.images), "")
    return entries


def answer_page(answer: MapAnswer) -> str:
    """Return a page with the answers, their inputs as every class, and the slides between classes."""
    tally = Tally.of(answer)
    return page(tally.summary(), tally)


def write_results(answer: MapAnswer, folder: Path) -> None:
    """Write all that the command line would, for an answer that is held in memory."""
    tally = Tally.of(answer)
    summary = tally.summary()
    if answer.frames is None:
        summary["answers"] = write_answers(answer, folder, len(set(answer.names)) < len(answer))
    else:
        paths = list(paths_in(answer.whole or answer))
        names, ends = [path.names[0] for path in paths], [int(path.target[-1]) for path in paths]
        names = _file_names(names, ends, len(set(names)) < len(names))
        summary["paths"] = [write_path(path, folder, name) for path, name in zip(paths, names)]
    write_report(summary, tally, folder)


def _file_names(names: list[str], targets: list[int], several_each: bool) -> list[str]:
    return distinct([f"{name}.to-{target}" if several_each else name for name, target in zip(names, targets)])


def write_report(summary: dict[str, Any], tally: Tally, folder: Path) -> None:
    write_summary_and_page(folder, summary, page(summary, tally))
