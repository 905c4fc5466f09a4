"""A results folder: `report.html`, `summary.json`, and each map and counterfactual as a file."""

from pathlib import Path
from typing import Any

from elsewise.files.pictures import as_png
from elsewise.maps.answer import MapAnswer
from elsewise.nets.inputs import Layout
from elsewise.report.folders import npy_bytes, write_into, write_summary_and_page
from elsewise.report.pages import page
from elsewise.report.summaries import answer_rows
from elsewise.report.tally import Tally


def write_answers(answer: MapAnswer, folder: Path, several_each: bool) -> list[dict[str, Any]]:
    """Write each row's files, and return its entry for the summary.

    A counterfactual is a PNG only where that holds exactly the values that the classifier checked.
    """
    rows, parts, answer = answer_rows(answer), answer, answer.whole or answer
    pictures = Layout(tuple(answer.inputs.shape[1:])).to_standard(answer.counterfactuals).numpy()
    for number, row in enumerate(rows):
        name = f"{row['name']}.to-{int(answer.target[number])}" if several_each else row["name"]
        png = as_png(pictures[number])
        row["map"] = write_into(folder, f"maps/{name}.npy", npy_bytes(answer.maps[number].numpy()))
        row["counterfactual"] = (
            write_into(folder, f"counterfactuals/{name}.png", png)
            if png
            else write_into(folder, f"counterfactuals/{name}.npy", npy_bytes(answer.counterfactuals[number].numpy()))
        )
        if "decisive" in row:
            row["decisive"]["map"] = write_into(folder, f"decisive/{name}.npy", npy_bytes(parts.maps[number].numpy()))
    return rows


def write_report(summary: dict[str, Any], tally: Tally, folder: Path) -> None:
    write_summary_and_page(folder, summary, page(summary, tally))
