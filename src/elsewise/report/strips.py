"""Paths through classes, as files and as strips of frames with the classifier's probabilities."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from elsewise.maps.answer import MapAnswer
from elsewise.report import figures
from elsewise.report.folders import write_image
from elsewise.report.rendering import data_uri

MOST_STRIPS, MOST_CLASSES = 3, 6


def paths_in(answer: MapAnswer) -> Iterator[MapAnswer]:
    """Yield the frames of each path in what `interpolate` returned."""
    assert answer.frames is not None
    starts = np.flatnonzero((answer.frames.diff() <= 0) | (answer.source.diff() != 0)) + 1
    return (answer[rows] for rows in np.split(np.arange(len(answer)), starts))


def frame_rows(path: MapAnswer) -> list[dict[str, Any]]:
    """Return for each frame what was asked, and what the classifier says of the classes on the way."""
    assert path.frames is not None
    passed = dict.fromkeys([*path.mixture.nonzero()[:, 1].tolist(), *path.predicted_after.tolist()])
    return [
        {
            "frame": int(path.frames[row]),
            "status": path.status[row].value,
            "predicted_after": path.classes[path.predicted_after[row]],
            "classes": [
                {
                    "name": path.classes[k],
                    "share": round(float(path.mixture[row, k]), 6),
                    "probability": round(float(path.probabilities_after[row, k].nan_to_num()), 6),
                }
                for k in passed
            ],
        }
        for row in range(len(path))
    ]


def write_path(path: MapAnswer, folder: Path, name: str) -> dict[str, Any]:
    """Write one path's frames, and return its entry for the summary."""
    rows = frame_rows(path)
    for number, row in enumerate(rows):
        frame = f"{row['frame']:0{max(2, len(str(rows[-1]['frame'])))}}"
        row["map"] = write_image(folder, f"paths/{name}/map-{frame}", path.maps, path, number)
        row["counterfactual"] = write_image(
            folder, f"paths/{name}/counterfactual-{frame}", path.counterfactuals, path, number, as_picture=True
        )
    return {"name": path.names[0], "frames": rows}


def strip(path: MapAnswer) -> dict[str, Any]:
    """Return one path as pictures. All its frames share one scale, and of a volume the same three planes."""
    scale, frames = figures.map_scale(path), frame_rows(path)
    at = figures.common_place(path)
    for number, frame in enumerate(frames):
        drawn = figures.panels(path, number, scale, at, figures.CELL_SIDE)
        frame |= {"counterfactual": data_uri(drawn.counterfactual), "map": data_uri(drawn.map)}
        frame["classes"] = frame["classes"][:MOST_CLASSES]
    return {
        "name": path.names[0],
        "predicted_before": path.classes[path.predicted_before[0]],
        "input": data_uri(drawn.input),
        "place": drawn.place,
        "scale": scale,
        "frames": frames,
    }
