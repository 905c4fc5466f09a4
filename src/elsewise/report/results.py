"""A results folder: `report.html`, `summary.json`, and each map and counterfactual as a file."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from elsewise.core.storage import as_json
from elsewise.files.pictures import as_png
from elsewise.maps.answer import MapAnswer
from elsewise.nets.inputs import Layout
from elsewise.report.pages import page
from elsewise.report.summaries import answer_rows


def write_answers(answer: MapAnswer, folder: Path, several_each: bool) -> list[dict[str, Any]]:
    """Write each row's two files, and return its entry for the summary.

    A counterfactual is a PNG only where that holds exactly the values that the classifier checked.
    """
    rows = answer_rows(answer)
    pictures = Layout(tuple(answer.inputs.shape[1:])).to_standard(answer.counterfactuals).numpy()
    for number, row in enumerate(rows):
        name = f"{row['name']}.to-{int(answer.target[number])}" if several_each else row["name"]
        png = as_png(pictures[number])
        row["map"] = _write(folder, f"maps/{name}.npy", _npy_bytes(answer.maps[number].numpy()))
        row["counterfactual"] = (
            _write(folder, f"counterfactuals/{name}.png", png)
            if png
            else _write(folder, f"counterfactuals/{name}.npy", _npy_bytes(answer.counterfactuals[number].numpy()))
        )
    return rows


def write_report(summary: dict[str, Any], shown: MapAnswer, folder: Path) -> None:
    (folder / "summary.json").write_text(as_json(summary), "utf-8")
    (folder / "report.html").write_text(page(summary, shown), "utf-8", errors="replace")


def _npy_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _write(folder: Path, name: str, content: bytes) -> str:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return name
