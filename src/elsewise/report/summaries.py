"""Answers as plain data, which is both `summary.json` and what the page is filled from."""

from collections import Counter
from typing import Any

import torch

from elsewise.core.status import Status, validity_of
from elsewise.maps.answer import MapAnswer
from elsewise.maps.explainer import CounterfactualMaps
from elsewise.nets.network import anatomy_summary
from elsewise.nets.rows import joined

MOST_SHOWN, MOST_MISSES_SHOWN = 48, 12
MOST_DRIFTING_LABELS = 20


def explainer_summary(maps: CounterfactualMaps) -> dict[str, Any]:
    fitted = maps.fitted
    return {
        "recipe": fitted.recipe.name,
        **anatomy_summary(fitted.anatomy),
        "targets": [{"class": number, "name": maps.classes[number]} for number in maps.targets],
        "fit": fitted.record,
    }


def answer_rows(answer: MapAnswer) -> list[dict[str, Any]]:
    """Return one entry for each row. Its probabilities are of the class before, the target and the class after."""
    names, sizes = answer.classes, answer.maps.abs().flatten(1).mean(1).tolist()
    involved = torch.stack([answer.predicted_before, answer.target, answer.predicted_after], 1)
    before, after = (
        p.gather(1, involved).nan_to_num().tolist() for p in (answer.probabilities_before, answer.probabilities_after)
    )
    is_mixture = (answer.mixture.amax(1) < 1).tolist()
    rows = []
    for row, classes in enumerate(involved.tolist()):
        entry = {
            "name": answer.names[row],
            "status": answer.status[row].value,
            **dict(zip(("predicted_before", "target", "predicted_after"), (names[k] for k in classes))),
            "probabilities": [
                {"class": k, "name": names[k], "before": round(was, 6), "after": round(now, 6)}
                for k, (was, now) in dict(zip(classes, zip(before[row], after[row]))).items()
            ],
            "l1": sizes[row],
        }
        if is_mixture[row]:
            shares = answer.mixture[row]
            entry["mixture"] = [
                {"name": names[k], "share": round(float(shares[k]), 6)} for k in shares.nonzero()[:, 0].tolist()
            ]
        if answer.drift is not None:
            entry["largest_drift"] = float(answer.drift[row].abs().nan_to_num().max())
        rows.append(entry)
    return rows


class Tally:
    """Sums up answers as they come, and keeps some to show: from the first inputs, and the first misses."""

    def __init__(self, maps: CounterfactualMaps) -> None:
        self.maps = maps
        self.statuses: Counter[Status] = Counter()
        self._shown: list[MapAnswer] = []
        self._sources: set[int] = set()
        self._misses_shown = 0
        labels = len(maps.fitted.anatomy.label_names)
        self._drift_sum, self._drift_most = torch.zeros(labels), torch.zeros(labels)

    def add(self, answer: MapAnswer) -> None:
        rows, before = [], self.statuses.total()
        for row, (source, status) in enumerate(zip(answer.source.tolist(), answer.status)):
            if before + row < MOST_SHOWN or (len(self._sources) < MOST_SHOWN and source not in self._sources):
                self._sources.add(source)
                rows.append(row)
            elif status == Status.NOT_FOUND and self._misses_shown < MOST_MISSES_SHOWN:
                self._misses_shown += 1
                rows.append(row)
        if rows:
            self._shown.append(answer[rows])
        self.statuses.update(answer.status)
        if answer.drift is not None and Status.FOUND in answer.status:
            drift = answer.drift[[status == Status.FOUND for status in answer.status]].abs().nan_to_num()
            self._drift_sum, self._drift_most = (
                self._drift_sum + drift.sum(0),
                self._drift_most.maximum(drift.amax(0)),
            )

    @property
    def shown(self) -> MapAnswer:
        return joined(self._shown)

    def summary(self) -> dict[str, Any]:
        found, anatomy = self.statuses[Status.FOUND], self.maps.fitted.anatomy
        summary = {
            "count": self.statuses.total(),
            "status": {status.value: count for status, count in self.statuses.items()},
            "validity": validity_of(self.statuses.elements()),
            **explainer_summary(self.maps),
        }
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
