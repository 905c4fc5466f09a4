"""Attribution answers as plain data and as a page, for one method or several side by side."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from elsewise.attribution.answer import AttributionAnswer
from elsewise.attribution.curves import Curves
from elsewise.attribution.settings import CURVE_IMAGES
from elsewise.core.errors import InputError
from elsewise.nets.rows import joined
from elsewise.report.attribution_figures import panels
from elsewise.report.folders import distinct, write_image
from elsewise.report.rendering import data_uri, render, write_summary_and_page

MOST_SHOWN = 24
LARGE_SIDE = 96


def answer_rows(answer: AttributionAnswer) -> list[dict[str, Any]]:
    """Return one entry for each image."""
    figures = {"probability": answer.probability, "score": answer.score, "change": answer.change, "gap": answer.gap}
    columns = {key: _plain(values) for key, values in figures.items() if values is not None}
    return [
        {
            "name": answer.names[row],
            "method": answer.method,
            "target": answer.classes[answer.target[row]],
            "predicted": answer.classes[answer.predicted[row]],
            **{key: values[row] for key, values in columns.items()},
            "doubt": doubt,
        }
        for row, doubt in enumerate(answer.doubts)
    ]


def write_maps(answers: Sequence[AttributionAnswer], folder: Path, several_each: bool) -> list[dict[str, Any]]:
    """Write each map's file, and return its entry for the summary."""
    names = distinct([f"{name}.{a.method}" if several_each else name for a in answers for name in a.names])
    rows = [(answer, number, row) for answer in answers for number, row in enumerate(answer_rows(answer))]
    return [
        row | {"map": write_image(folder, f"maps/{name}", answer.maps, answer, number)}
        for name, (answer, number, row) in zip(names, rows)
    ]


class Comparison:
    """Sums up several methods' answers about the same images as they come, and keeps the first to show."""

    def __init__(self, curve_images: int = CURVE_IMAGES) -> None:
        self.curve_images, self.count = curve_images, 0
        self._shown: dict[int, list[AttributionAnswer]] = defaultdict(list)
        self._curves: dict[int | None, list[Curves]] = defaultdict(list)  # None stands for a random order.
        self._sums: dict[int, Counter[str]] = defaultdict(Counter)
        self._doubts: dict[int, Counter[str]] = defaultdict(Counter)

    def add(self, answers: Sequence[AttributionAnswer]) -> None:
        to_trace, to_show = (max(0, most - self.count) for most in (self.curve_images, MOST_SHOWN))
        if to_trace:
            self._curves[None].append(answers[0][:to_trace].curves(at_random=True))
        for place, answer in enumerate(answers):
            if to_trace:
                self._curves[place].append(answer[:to_trace].curves())
            if to_show:
                self._shown[place].append(answer[:to_show])
            if answer.change is not None and (gap := answer.gap) is not None:
                self._sums[place].update({"gap": gap.abs().nansum().item(), "change": answer.change.abs().sum().item()})
            self._doubts[place].update(filter(None, answer.doubts))
        self.count += len(answers[0])

    def summary(self) -> dict[str, Any]:
        scorer = self._shown[0][0].scorer
        methods = [
            {
                "method": first.method,
                "settings": first.settings,
                "curves": self._mean_curves(place),
                "relative_gap": _share(self._sums[place]["gap"], self._sums[place]["change"]),
                "doubts": dict(self._doubts[place]),
            }
            for place, (first, *_) in self._shown.items()
        ]
        return {
            "kind": "attribution",
            "count": self.count,
            "shape": list(scorer.network.anatomy.shape),
            "outputs": str(scorer.network.reading),
            "score": scorer.description,
            "methods": methods,
            "random_curves": self._mean_curves(None),
            "curve_images": min(self.count, self.curve_images),
            "refused": {},
        }

    def page(self, summary: dict[str, Any]) -> str:
        shown = [joined(parts) for parts in self._shown.values()]
        rows = []
        for number, entries in enumerate(zip(*map(answer_rows, shown))):
            pictures, place = panels(shown, number)
            maps = [entry | {"picture": data_uri(pixels)} for entry, pixels in zip(entries, pictures[1:])]
            rows.append({"input": data_uri(pictures[0]), "place": place, "maps": maps})
        large = len(summary["shape"]) == 4 or max(summary["shape"][-2:]) > LARGE_SIDE
        return render("attribution.html", summary=summary, rows=rows, large=large, placed=shown[0].affines is not None)

    def _mean_curves(self, place: int | None) -> dict[str, Any] | None:
        if not self.curve_images:
            return None
        curves = joined(self._curves[place])
        means = {name: _plain(getattr(curves, name).nanmean(0)) for name in ("deletion", "insertion")}
        areas = {f"{name}_area": _plain(getattr(curves, f"{name}_area").nanmean()[None])[0] for name in means}
        return {"shares": _plain(curves.shares), **means, **areas}


def answer_page(answers: AttributionAnswer | Sequence[AttributionAnswer]) -> str:
    """Return the page for an answer, or for several about the same images."""
    comparison = compared([answers] if isinstance(answers, AttributionAnswer) else answers)
    return comparison.page(comparison.summary())


def compared(answers: Sequence[AttributionAnswer]) -> Comparison:
    for other in answers[1:]:
        alike = (torch.equal(getattr(other, f), getattr(answers[0], f)) for f in ("inputs", "target", "baselines"))
        if not (all(alike) and torch.allclose(other.probability, answers[0].probability, 0, 0.05)):
            raise InputError(
                "Answers in one report are compared, so they need the same network, images, targets and baseline. "
                "Write a report for each."
            )
    comparison = Comparison()
    comparison.add(answers)
    return comparison


def _plain(values: Tensor) -> list[float | None]:
    return [float(f"{value:.7g}") if math.isfinite(value) else None for value in values.tolist()]


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole and math.isfinite(part / whole) else None


def write_results(answer: AttributionAnswer | Sequence[AttributionAnswer], folder: Path) -> None:
    answers = [answer] if isinstance(answer, AttributionAnswer) else list(answer)
    comparison = compared(answers)
    summary = comparison.summary() | {"answers": write_maps(answers, folder, len(answers) > 1)}
    write_summary_and_page(folder, summary, comparison.page(summary))
