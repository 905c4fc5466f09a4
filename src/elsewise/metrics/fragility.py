"""The check of a counterfactual: does the classifier give its target, and does that hold as for a real image?"""

from dataclasses import dataclass

import torch
from torch import Tensor

from elsewise.core.status import Status
from elsewise.metrics.changes import Change
from elsewise.nets.context import Context
from elsewise.nets.network import FULL_PRECISION, Network, Pace
from elsewise.nets.values import Values

# A lead smaller than this could vanish in another batch or on another machine.
CLEAR_LEAD = 1e-3
MISSED, FRAGILE, FIRM = 0, 1, 2
NO_HARMLESS_CHANGE = (
    "The classifier's decisions on real images survive no shift, blur or noise, so adversarial noise cannot be told "
    "from a real change, and may pass as found. Check the weights and the preprocessing."
)


def can_tell_noise(changes: tuple[Change, ...]) -> bool:
    return any(change.shifts or change.kind in ("blur", "noise") for change in changes)


def lead(logits: Tensor, wanted: Tensor) -> Tensor:
    """Return how far the best wanted class is ahead of every other."""
    return logits.masked_fill(~wanted, -torch.inf).amax(1) - logits.masked_fill(wanted, -torch.inf).amax(1)


@dataclass(frozen=True)
class Check:
    """A frozen classifier, and the changes that its decisions on real images survive."""

    network: Network
    values: Values
    changes: tuple[Change, ...]
    pace: Pace = FULL_PRECISION

    def logits(self, unit: Tensor, context: Context) -> Tensor:
        """Return the logits of images that are scaled to [0, 1]."""
        return self.network.reading.logits(self.network.scores(self.values.from_unit(unit), context, self.pace))

    def firmness(self, unit: Tensor, context: Context, wanted: Tensor) -> Tensor:
        """Return the mean lead under the worst third of the changes, or under the worst two of four.

        Noise falls far behind under several. A real image may slip a little under one, which the mean forgives.
        """
        if not self.changes or not len(unit):
            return unit.new_full((len(unit),), torch.inf)
        # A few images go through under several changes at once, since a small pass is mostly overhead.
        together, parts = max(1, self.network.batch_size // len(unit)), []
        for start in range(0, len(self.changes), together):
            changed = torch.cat([change(unit) for change in self.changes[start : start + together]])
            rows = torch.arange(len(changed)) % len(unit)
            parts.append(lead(self.logits(changed, context[rows]), wanted[rows]))
        leads = torch.cat(parts).view(len(self.changes), -1)
        worst = max(1 if len(self.changes) < 4 else 2, round(len(self.changes) / 3))
        return leads.topk(worst, 0, largest=False).values.mean(0)

    def graded(
        self, images: Tensor, context: Context, wanted: Tensor, exempt: Tensor | bool = False
    ) -> tuple[Tensor, Tensor]:
        """Return the scores of final images, in their own values, and their `grades`."""
        scores = self.network.scores(images.float(), context, self.pace)
        return scores, self.grades(images, context, wanted, self.network.reading.logits(scores), exempt)

    def grades(self, images: Tensor, context: Context, wanted: Tensor, logits: Tensor, exempt: Tensor | bool) -> Tensor:
        """Return MISSED, FRAGILE or FIRM for each. `exempt` rows are spared the changes, which are most of the cost."""
        reached = lead(logits, wanted) > CLEAR_LEAD
        grades, rows = FIRM * reached.long(), (reached ^ (reached & exempt)).nonzero()[:, 0]
        firm = self.firmness(self.values.to_unit(images[rows].float()), context[rows], wanted[rows]) > 0
        grades[rows[~firm]] = FRAGILE
        return grades


def statuses(grades: Tensor, already: Tensor) -> list[Status]:
    """`already` says which inputs had their target before any change."""
    by_grade = {MISSED: Status.NOT_FOUND, FRAGILE: Status.FRAGILE, FIRM: Status.FOUND}
    return [
        Status.ALREADY if had and grade != MISSED else by_grade[grade]
        for grade, had in zip(grades.tolist(), already.tolist())
    ]
