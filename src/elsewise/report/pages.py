"""The page for counterfactual maps."""

import math
from typing import Any

import numpy as np

from elsewise.core.status import Status
from elsewise.files.masks import Masks
from elsewise.maps.answer import MapAnswer
from elsewise.maps.targets import each_to_each, one_hot
from elsewise.nets.rows import joined
from elsewise.report import figures
from elsewise.report.looks import Looks
from elsewise.report.rendering import data_uri, render
from elsewise.report.summaries import answer_rows
from elsewise.report.tally import Tally

# The grid and the slides are further answers, so large images get fewer of them.
GRID_PIXELS, FEWEST_CELLS, MOST_GRID_CLASSES = 2**19, 16, 20
SLIDE_STEPS, MOST_SLIDES = 9, 8
MOST_LOOKS = 90


def page(summary: dict[str, Any], tally: Tally) -> str:
    parts = tally.shown
    shown = parts.whole or parts
    cells = max(FEWEST_CELLS, GRID_PIXELS // math.prod(shown.explainer.fitted.anatomy.shape[1:]))
    (grid, columns), slides = _grid(shown, cells), None if tally.strips else _slides(shown, cells)
    scale = max(figures.map_scale(part) for part in (shown, grid, slides) if part is not None)
    return render(
        "maps.html",
        summary=summary,
        answers=_drawn(shown, scale, parts if parts.whole else None),
        looks=_looks(tally.looks) if tally.looks else [],
        grid=_in_runs(grid, scale, columns),
        slides=_in_runs(slides, scale, SLIDE_STEPS) if slides else [],
        strips=tally.strips,
        placed=shown.affines is not None,
        scale=scale,
        large=cells == FEWEST_CELLS,
    )


def _grid(shown: MapAnswer, cells: int) -> tuple[MapAnswer, int]:
    """Return the shown inputs as every class, or as the commonest, and the number of classes."""
    maps = shown.explainer
    counts = {entry["class"]: entry["images"] for entry in maps.fitted.record["survey"]["predicted"]}
    asked = set(shown.target.tolist()) & set(maps.targets)
    ranked = sorted(maps.targets, key=lambda k: (k not in asked, -counts[k]))
    classes = sorted(ranked[: min(MOST_GRID_CLASSES, math.isqrt(cells))])
    inputs = shown[np.sort(np.unique(shown.source.numpy(), return_index=True)[1])[: cells // len(classes)]]
    questions = each_to_each(np.arange(len(inputs)), one_hot(classes, maps.fitted.anatomy.classes))
    with maps.sitting(inputs.images, inputs.context, within=Masks.of_answer(inputs.within)) as sitting:
        return joined(list(sitting.answers(questions))), len(classes)


def _slides(shown: MapAnswer, cells: int) -> MapAnswer | None:
    rows = [row for row, status in enumerate(shown.status) if status != Status.ALREADY]
    rows.sort(key=lambda row: shown.status[row] != Status.FOUND)
    # One slide for each input before any gets a second, and to different targets where there is a choice.
    chosen: list[int] = []
    for _ in range(min(MOST_SLIDES, cells // SLIDE_STEPS, len(rows))):
        sources, targets = shown.source[chosen].tolist(), shown.target[chosen].tolist()
        chosen.append(
            min(rows, key=lambda r: (sources.count(int(shown.source[r])), targets.count(int(shown.target[r]))))
        )
        rows.remove(chosen[-1])
    if not chosen:
        return None
    starts = shown[chosen]
    return shown.explainer.interpolate(
        starts.images, starts.target, steps=SLIDE_STEPS, within=Masks.of_answer(starts.within), context=starts.context
    )


def _looks(looks: Looks) -> list[dict[str, Any]]:
    """Return the commonest pairs in the order of their classes, each with two pictures."""
    chosen = sorted(zip(looks.ranked()[:MOST_LOOKS], looks.summary()["pairs"]), key=lambda item: item[0][0])
    drawn = []
    for (_, look), entry in chosen:
        whole, part = map(data_uri, looks.pictures(look))
        drawn.append(entry | {"whole": whole, "part": part})
    return drawn


def _drawn(answer: MapAnswer, scale: float, parts: MapAnswer | None = None) -> list[dict[str, Any]]:
    rows = answer_rows(parts or answer)
    for number, row in enumerate(rows):
        at = None
        if parts and answer.status[number] == Status.FOUND:
            at = figures.place_of(parts, number) if parts.maps[number].any() else figures.place_of(answer, number)
            alone = figures.panels(parts, number, scale, at)
            row["decisive"] |= {"map": data_uri(alone.map), "counterfactual": data_uri(alone.counterfactual)}
        row |= _shown(answer, number, figures.panels(answer, number, scale, at))
    return rows


def _in_runs(answer: MapAnswer, scale: float, length: int) -> list[list[dict[str, Any]]]:
    """Return the rows in runs about one input. A run of volumes is cut in one place, to be compared."""
    runs = []
    for start in range(0, len(answer), length):
        run = answer[start : start + length]
        at = figures.common_place(run)
        drawn = (figures.panels(run, number, scale, at, figures.CELL_SIDE) for number in range(len(run)))
        runs.append([row | _shown(run, number, next(drawn)) for number, row in enumerate(answer_rows(run))])
    return runs


def _shown(answer: MapAnswer, number: int, drawn: figures.Panels) -> dict[str, Any]:
    return {
        "place": drawn.place,
        "probabilities_after": answer.probabilities_after[number],
        "target_number": int(answer.target[number]),
        **{part: data_uri(getattr(drawn, part)) for part in ("input", "map", "counterfactual")},
    }
