"""Swaps as plain data, as files and as a page."""

import math
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from elsewise.core.status import Status, validity_of
from elsewise.nets.rows import joined
from elsewise.report.folders import distinct, write_image
from elsewise.report.rendering import data_uri, render, write_summary_and_page
from elsewise.report.swap_figures import MOST_DISTRACTORS, MOST_VOLUME_EDITS, colour_of, crops, panels
from elsewise.swaps.answer import SwapAnswer

MOST_SHOWN, MOST_GROUPS_SHOWN, MOST_EXAMPLES = 24, 12, 6
MOST_KEPT, MOST_VALUES_KEPT = 2000, 2**25  # Of the images among which recurring swaps are looked for.


class SwapTally:
    """Sums up answers as they come, and keeps the first to show."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self._kept: list[SwapAnswer] = []

    def add(self, answer: SwapAnswer, folder: Path | None = None) -> None:
        """Take in some rows, and write their composites if there is a `folder`."""
        room = max(MOST_SHOWN, min(MOST_KEPT, MOST_VALUES_KEPT // answer.inputs[0].numel())) - len(self.rows)
        if room > 0:
            self._kept = [*self._kept, answer[:room]]
        for row, name in enumerate(distinct(answer.names)):
            self.rows.append(_entry(answer, row))
            if folder and answer.edits[row]:
                file = write_image(folder, f"composites/{name}", answer.composites, answer, row, as_picture=True)
                self.rows[-1]["composite"] = file

    def summary(self) -> dict[str, Any]:
        kept, flipped = joined(self._kept), [row for row in self.rows if row["edits"]]
        setup = {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(kept.setup).items()}
        recurring = [
            {
                "from": kept.classes[group.predicted],
                "to": kept.classes[group.target],
                "among": group.among,
                "edits": [{"row": row, "name": kept.names[row], "edit": place} for row, place in group.edits],
            }
            for group in kept.recurring()
        ]
        return {
            "kind": "swaps",
            "count": len(self.rows),
            **setup,
            "status": dict(Counter(row["status"] for row in self.rows)),
            "validity": validity_of(Status(row["status"]) for row in self.rows),
            "mean_edits": sum(len(row["edits"]) for row in flipped) / len(flipped) if flipped else None,
            "flipped": len(flipped),
            "picture_flips": sum(row["picture_flips"] for row in flipped),
            "recurring": recurring,
            "recurring_images": len(kept),
            "answers": self.rows,
        }

    def page(self, summary: dict[str, Any]) -> str:
        kept = joined(self._kept)
        cards = [
            row | {"panels": [(panel.caption, data_uri(panel.pixels)) for panel in panels(kept, number)]}
            for number, row in enumerate(self.rows[:MOST_SHOWN])
        ]
        groups = [
            group
            | {"crops": [[*map(data_uri, crops(kept, e["row"], e["edit"]))] for e in group["edits"][:MOST_EXAMPLES]]}
            for group in summary["recurring"][:MOST_GROUPS_SHOWN]
        ]
        notes = Counter(row["note"] for row in self.rows[MOST_SHOWN:] if row["note"] and not row["edits"])
        return render(
            "swaps.html", summary=summary, cards=cards, groups=groups, notes=notes.most_common(5), colour_of=colour_of,
            placed=kept.affines is not None, most_distractors=MOST_DISTRACTORS, most_edits=MOST_VOLUME_EDITS,
        )  # fmt: skip


def _entry(answer: SwapAnswer, row: int) -> dict[str, Any]:
    def named(classes: torch.Tensor) -> str | None:
        return answer.classes[classes[row]] if classes[row] >= 0 else None

    edits = [
        {
            "cell": list(edit.cell),
            "source": list(edit.source),
            "distractor": edit.distractor,
            "distractor_name": answer.distractors[row][edit.distractor].name,
            "box": [*map(list, answer.box(edit.cell))],
            "source_box": [*map(list, answer.box(edit.source))],
            "probability": edit.probability,
        }
        for edit in answer.edits[row]
    ]
    figures = ("probability_before", "probability_after", "picture_probability")
    return {
        "name": answer.names[row],
        "status": answer.status[row].value,
        "predicted": named(answer.predicted),
        "target": named(answer.target),
        **{name: None if math.isnan(value := float(getattr(answer, name)[row])) else value for name in figures},
        "picture_flips": bool(answer.picture_flips[row]),
        "note": answer.notes[row],
        "edits": edits,
    }


def answer_page(answer: SwapAnswer) -> str:
    tally = SwapTally()
    tally.add(answer)
    return tally.page(tally.summary())


def write_results(answer: SwapAnswer, folder: Path) -> None:
    tally = SwapTally()
    tally.add(answer, folder)
    write_summary_and_page(folder, summary := tally.summary(), tally.page(summary))
