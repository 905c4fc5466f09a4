"""Summing up answers about maps as they come."""

import math
from collections import Counter
from typing import Any, Self

import torch

from elsewise.core.status import Status, validity_of
from elsewise.maps.answer import MapAnswer
from elsewise.maps.explainer import CounterfactualMaps
from elsewise.nets.rows import joined
from elsewise.report.looks import Looks
from elsewise.report.strips import MOST_STRIPS, paths_in, strip
from elsewise.report.summaries import explainer_summary

MOST_DRIFTING_LABELS = 20
# A decisive part costs about a hundred passes of the classifier, so large images get fewer of them.
SHOWN_PIXELS, FEWEST_SHOWN, MOST_SHOWN = 2**20, 12, 48
SEARCHED_PIXELS, FEWEST_A_PAIR, MOST_A_PAIR = 2**21, 2, 200


class Tally:
    """Counts answers, sums up their decisive parts, and keeps some to show: the first inputs, finds and misses."""

    def __init__(self, maps: CounterfactualMaps, decisive: bool = True) -> None:
        self.maps, self.statuses = maps, Counter[Status]()
        self.looks = Looks(maps) if decisive else None
        self.strips: list[dict[str, Any]] = []
        self._shown: list[MapAnswer] = []
        self._sources: set[int] = set()
        self._misses_shown, self._finds_shown, self._confined = 0, 0, False
        self._searched: Counter[tuple[int, int]] = Counter()
        pixels, pairs = math.prod(maps.fitted.anatomy.shape[1:]), len(maps.fitted.known) * len(maps.targets)
        self._most_shown = min(MOST_SHOWN, max(FEWEST_SHOWN, SHOWN_PIXELS // pixels))
        self._most_searched = max(self._most_shown, SEARCHED_PIXELS // pixels)
        self._most_a_pair = min(MOST_A_PAIR, max(FEWEST_A_PAIR, self._most_searched // pairs))
        labels = len(maps.fitted.anatomy.label_names)
        self._drift_sum, self._drift_most = torch.zeros(labels), torch.zeros(labels)

    @classmethod
    def of(cls, answer: MapAnswer) -> Self:
        """Return the tally of one whole answer."""
        tally = cls(answer.explainer)
        tally.add(answer)
        for path in () if answer.frames is None else paths_in(answer.whole or answer):
            tally.add_path(path)
        return tally

    def add_path(self, path: MapAnswer) -> None:
        """Keep the pictures of the first few paths. Their frames are not counted."""
        if len(self.strips) < MOST_STRIPS:
            self.strips.append(strip(path))

    def add(self, answer: MapAnswer) -> None:
        """Take in whole maps or their decisive parts. Of whole maps, those of a sample are found here."""
        whole, shown = answer.whole or answer, self._rows_to_show(answer.whole or answer)
        self.statuses.update(whole.status)
        self._confined |= whole.within is not None
        self._add_drift(whole)
        if self.looks and answer.whole is None and (rows := sorted({*shown, *self._rows_to_search(whole)})):
            answer, shown = self.maps.decisive(whole[rows]), [rows.index(row) for row in shown]
        if self.looks and answer.whole is not None:
            self.looks.add(answer)
        if shown:
            self._shown.append(answer[shown])

    def _rows_to_show(self, answer: MapAnswer) -> list[int]:
        rows, before, most = [], self.statuses.total(), self._most_shown
        for row, (source, status) in enumerate(zip(answer.source.tolist(), answer.status)):
            if before + row < most or (len(self._sources) < most and source not in self._sources):
                self._sources.add(source)
                rows.append(row)
            elif status in (Status.NOT_FOUND, Status.FRAGILE) and self._misses_shown < most // 4:
                self._misses_shown += 1
                rows.append(row)
            # A folder lists one class after another, so all the first inputs may have the target already.
            elif status == Status.FOUND and self._finds_shown < most // 2:
                rows.append(row)
            self._finds_shown += status == Status.FOUND
        return rows

    def _rows_to_search(self, answer: MapAnswer) -> list[int]:
        """Return the first few of each pair of classes, since a folder lists one class after another."""
        rows: list[int] = []
        room = self._most_searched - self._searched.total()
        for row, pair in enumerate(zip(answer.predicted_before.tolist(), answer.target.tolist())):
            if answer.status[row] == Status.FOUND and len(rows) < room and self._searched[pair] < self._most_a_pair:
                self._searched[pair] += 1
                rows.append(row)
        return rows

    def _add_drift(self, answer: MapAnswer) -> None:
        if answer.drift is not None and Status.FOUND in answer.status:
            drift = answer.drift[[status == Status.FOUND for status in answer.status]].abs().nan_to_num()
            self._drift_sum += drift.sum(0)
            self._drift_most = self._drift_most.maximum(drift.amax(0))

    @property
    def shown(self) -> MapAnswer:
        return joined(self._shown)

    def summary(self) -> dict[str, Any]:
        found, anatomy = self.statuses[Status.FOUND], self.maps.fitted.anatomy
        summary = {
            "kind": "maps",
            "count": self.statuses.total(),
            "status": {status.value: count for status, count in self.statuses.items()},
            "validity": validity_of(self.statuses.elements()),
            "confined": self._confined,
            **explainer_summary(self.maps),
        }
        if self.looks:
            summary["decisive"] = self.looks.summary()
        if anatomy.reading.has_other_labels and found:
            others = [k for k in self._drift_sum.argsort(descending=True).tolist() if k != anatomy.reading.label]
            summary["drift"] = [
                {
                    "label": anatomy.label_names[k],
                    "mean": float(self._drift_sum[k]) / found,
                    "largest": float(self._drift_most[k]),
                }
                for k in others[:MOST_DRIFTING_LABELS]
            ]
        return summary
