"""Answers as plain data, which is both `summary.json` and what the page is filled from."""

from typing import Any

import torch

from elsewise.core.status import Status
from elsewise.maps.answer import MapAnswer
from elsewise.maps.explainer import CounterfactualMaps
from elsewise.nets.network import anatomy_summary


def explainer_summary(maps: CounterfactualMaps) -> dict[str, Any]:
    fitted = maps.fitted
    return {
        "recipe": fitted.recipe.name,
        **anatomy_summary(fitted.anatomy),
        "values": {"low": list(fitted.values.low), "high": list(fitted.values.high)},
        "targets": [{"class": number, "name": maps.classes[number]} for number in maps.targets],
        "harmless_changes": [str(change) for change in fitted.harmless],
        "fit": fitted.record,
    }


def answer_rows(answer: MapAnswer) -> list[dict[str, Any]]:
    """Return one entry for each row. Of decisive parts, it is the whole map's, with the part's inside if found."""
    rows = _entries(answer.whole or answer)
    for row, part in zip(rows, _entries(answer) if answer.whole else []):
        if row["status"] == Status.FOUND:
            row["decisive"] = {key: part[key] for key in ("status", "predicted_after", "probabilities", "l1")}
            row["decisive"]["kept"] = part["l1"] / row["l1"]
    return rows


def _entries(answer: MapAnswer) -> list[dict[str, Any]]:
    """The probabilities are of the class before, the target and the class after."""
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
