"""The page, the summary and the tables of an answer about concepts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elsewise.concepts.answer import ConceptAnswer
from elsewise.concepts.fitted import clearest_layer
from elsewise.concepts.sets import RANDOM, counter_name
from elsewise.concepts.thumbnails import Row
from elsewise.files.tables import csv_bytes
from elsewise.nets.network import anatomy_summary
from elsewise.report.pixels import picture
from elsewise.report.planes import three_planes
from elsewise.report.rendering import data_uri, render, write_summary_and_page

MOST_CLASSES_DRAWN, MOST_CLASSES_LISTED, MOST_GALLERIES = 12, 200, 60
POOR_ACCURACY = 0.7
_ROWS_AT_ONCE, _PLANE_SIDE = 2000, 72


def summarise(answer: ConceptAnswer) -> dict[str, Any]:
    fitted = answer.fitted
    classifier = anatomy_summary(fitted.anatomy)
    return {
        "kind": "concepts",
        **{key: classifier[key] for key in ("shape", "outputs", "classes")},
        "count": answer.count,
        "method": fitted.method,
        "alpha": answer.alpha,
        "seed": fitted.seed,
        "layers": [
            {"name": each.name, "features": each.width, "grid": each.tap and each.tap.grid, "cells": each.cells or None}
            for each in fitted.layers
        ],
        "concepts": [
            {"name": each.name, "examples": each.examples, "against": each.against, "counter_examples": each.others}
            for each in fitted.concepts
        ],
        "findings": _findings(answer.table),
        "notes": answer.notes,
        "table": answer.table.to_dict("records"),
    }


def _findings(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return for each class and concept its layer of greatest effect, a significant one if any; greatest first."""
    pair = ["target", "concept"]
    sides = table.assign(side=np.sign(table.effect).where(table.significant)).groupby(pair).side
    # `mixed` says that it is significant in both directions.
    ranked = table.assign(
        size=table.effect.abs(), layers=sides.transform("count"), mixed=sides.transform("nunique") > 1
    )
    best = ranked.sort_values(["significant", "size"], ascending=False, kind="stable").drop_duplicates(pair)
    shown = ["class_name", "layer", "score", "effect", "significant", "layers", "mixed", "inputs"]
    return best[pair + shown].to_dict("records")


def chart_settings(table: pd.DataFrame) -> dict[str, float]:
    """Return what the charts of a page share. They have one scale, so that effects can be compared by eye."""
    reach = float(table[["effect_low", "effect_high", "random_effect"]].abs().max(axis=None))
    return {"reach": reach or 1.0, "poor_accuracy": POOR_ACCURACY}


def answer_page(answer: ConceptAnswer) -> str:
    return _page(answer, summarise(answer))


def write_results(answer: ConceptAnswer, folder: Path) -> dict[str, Any]:
    (folder / "scores.csv").write_bytes(csv_bytes(answer.table))
    with (folder / "sensitivities.csv").open("wb") as file:
        for start in range(0, len(answer), _ROWS_AT_ONCE):
            file.write(csv_bytes(answer.some_inputs(slice(start, start + _ROWS_AT_ONCE)), header=not start))
    summary = summarise(answer)
    write_summary_and_page(folder, summary, _page(answer, summary))
    return summary


def _page(answer: ConceptAnswer, summary: dict[str, Any]) -> str:
    by_class: dict[int, dict[str, Any]] = {}  # Those with the greatest findings first.
    for finding in summary["findings"]:
        by_class.setdefault(finding["target"], {})[finding["concept"]] = finding
    drawn, listed = (sorted(list(by_class)[:most]) for most in (MOST_CLASSES_DRAWN, MOST_CLASSES_LISTED))
    return render(
        "concepts.html",
        summary=summary,
        rivals={
            each.name: each.against
            for each in answer.fitted.concepts
            if each.against not in (RANDOM, counter_name(each.name))
        },
        by_class={number: by_class[number] for number in listed},
        class_count=len(by_class),
        charts=[[row for row in summary["table"] if row["target"] == number] for number in drawn],
        **chart_settings(answer.table),
        galleries=list(_galleries(answer)),
    )


def _galleries(answer: ConceptAnswer) -> Iterator[dict[str, Any]]:
    fitted = answer.fitted
    window = fitted.values.low[0], fitted.values.high[0]
    for concept, vectors in zip(answer.concepts, fitted.vectors):
        accuracies = {layer: vector.accuracy for layer, vector in zip(answer.layers, vectors)}
        best, own = answer.layers[clearest_layer(vectors)], fitted.galleries.get(concept, {})
        others = [layer for layer in answer.layers if layer != best and len(answer.extremes) <= MOST_GALLERIES]
        layers = []
        for layer in (best, *others):
            rows = dict(zip(("Inputs most like it", "Inputs least like it"), answer.extremes[concept, layer]))
            rows |= own if layer == best else {}
            pictures = {title: _pictures(row, *window) for title, row in rows.items() if row}
            layers.append({"name": layer, "accuracy": accuracies[layer], "rows": pictures})
        yield {"concept": concept, "layers": layers}


def _pictures(row: Row, low: float, high: float) -> list[dict[str, Any]]:
    """All images share one scale, since a concept may be their brightness."""
    pictures = []
    for thumbnail, likeness in row:
        image = (thumbnail.image - low) / (high - low or 1)
        if image.ndim == 4:
            pixels = three_planes(image[0], thumbnail.affine, window=(0, 1), side=_PLANE_SIDE, stacked=True)
        else:
            pixels = picture(image)
        pictures.append({"name": thumbnail.name, "likeness": likeness, "source": data_uri(pixels)})
    return pictures
