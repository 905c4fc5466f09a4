"""From one image's features and its distractors' to edits that the user's own network has confirmed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError
from elsewise.core.status import Status
from elsewise.nets.split import Pass, Split
from elsewise.swaps.fewest import fewest, least_possible
from elsewise.swaps.greedy import Pair, Trials, greedy
from elsewise.swaps.heads import Head
from elsewise.swaps.linear import MOST_GAINS, Gains, LinearTrials
from elsewise.swaps.settings import Settings
from elsewise.swaps.trials import HeadTrials, PassTrials

_EARLIER = "A transformer may decide before its last block. Name an earlier one with layers= (--layers)."
_SHORTLISTED = "Each step tried only the edits that the gradient favours, since this head is slow."
_POWERS_OF_WEIGHT, _HALVINGS = (-7.0, 1.0), 5
_NO_FLIP = "No set of swaps with these distractors makes the target win."


@dataclass(frozen=True)
class Found:
    status: Status
    pairs: tuple[Pair, ...] = ()
    logits: tuple[np.ndarray, ...] = ()  # After each edit.
    confirmed: Pass | None = None  # The network's own pass with all the edits.
    note: str | None = None


@dataclass(frozen=True, eq=False)
class Search:
    """One image against its distractors. `run` is the user's network with other features in place of the image's."""

    split: Split
    head: Head | None
    own: Pass
    sources: Tensor
    target: int
    run: Callable[[Tensor], Pass]
    settings: Settings

    def result(self, likeness: np.ndarray | None = None) -> Found:
        """`likeness` says of each cell and source how surely they show the same part."""
        deadline = time.monotonic() + self.settings.seconds
        weights = None if self.head is None else self.head.linear
        if weights is not None and weights[..., 0].size * len(self.sources) <= MOST_GAINS:
            return self._linear(weights, likeness, deadline)
        if self.settings.search == "fewest":
            raise InputError(
                "The fewest edits can be found only for a linear head, and for a flattened one only with up to "
                f"{MOST_GAINS:,} pairs of cells times classes. Give fewer distractors, or use the greedy search."
            )
        given = self.split, self.own, self.sources, self.target, self.settings.exhaustive
        begin = partial(PassTrials, self.run, *given) if self.head is None else partial(HeadTrials, self.head, *given)
        found = self._matched(self._greedy(trials := begin(), None, deadline), begin, likeness, deadline)
        too_late = found.status == Status.NOT_FOUND and self.split.tap.arrangement.startswith("tokens")
        notes = [found.note, too_late and _EARLIER, trials.shortlisted and _SHORTLISTED]
        return replace(found, note=" ".join(note for note in notes if note) or None)

    def _greedy(self, trials: Trials, bonus: np.ndarray | None, deadline: float, most: int | None = None) -> Found:
        pairs, logits = list[Pair](), list[np.ndarray]()
        bonus = np.zeros((self.split.cells, len(self.sources))) if bonus is None else bonus
        for pair in islice(greedy(trials, bonus), min(most or len(bonus), self.settings.max_edits or len(bonus))):
            pairs.append(pair)
            logits.append(now := trials.logits.copy())
            # Our sums round otherwise than the network's, so it has the last word on all that is close.
            if now[self.target] >= now.max() - self._slack(now) and (confirmed := self._confirmed(pairs)):
                return Found(Status.FOUND, tuple(pairs), tuple(logits), confirmed)
            if time.monotonic() > deadline:
                return Found(Status.TIMEOUT, note=f"The time ran out after {len(pairs)} edits.")
        return Found(Status.NOT_FOUND, note=f"The target had not won after {len(pairs)} edits.")

    def _matched(
        self, plain: Found, begin: Callable[[], Trials], likeness: np.ndarray | None, deadline: float
    ) -> Found:
        """Give likeness as much weight as it can have while the flip takes at most one edit more than `plain`."""
        if likeness is None or not plain.pairs:
            return plain
        logits = self.split.network.reading.logits(self.own.scores)[0].double().cpu().numpy()
        # The weight is counted in what an edit must gain, so that the scale of the logits does not matter.
        unit = (np.logaddexp.reduce(np.delete(logits, self.target)) - logits[self.target]) / len(plain.pairs)
        results, (low, high) = [plain], _POWERS_OF_WEIGHT
        for _ in range(_HALVINGS):
            power = (low + high) / 2
            found = self._greedy(begin(), likeness * unit * 2**power, deadline, len(plain.pairs) + 1)
            if found.status == Status.TIMEOUT:
                results = [replace(each, note="The time ran out while parts were matched.") for each in results]
                break
            results += [found] if found.pairs else []
            low, high = (power, high) if found.pairs else (low, power)
        return max(results, key=lambda each: np.mean([likeness[pair] for pair in each.pairs]))

    def _linear(self, weights: np.ndarray, likeness: np.ndarray | None, deadline: float) -> Found:
        logits = self.split.logits(self.own.values[self.split.end][None])[0]
        arrays = (each.cpu().double().numpy() for each in (self.own.features, self.sources, logits))
        gains = Gains(weights, next(arrays), next(arrays), next(arrays), self.target)
        slack = self._slack(gains.start) + self._rounding * float(np.abs(gains.leaving).max())
        if (least := least_possible(gains, slack)) is None:
            return Found(Status.INFEASIBLE, note=_NO_FLIP)
        least, begin = max(1, least), partial(LinearTrials, gains)
        found = self._matched(self._greedy(begin(), None, deadline), begin, likeness, deadline)
        if len(found.pairs) == least:
            return replace(found, status=Status.OPTIMAL)
        if self.settings.search == "fewest":
            return self._fewest(gains, found, least, slack, deadline)
        if found.status == Status.NOT_FOUND:
            return replace(found, note=f"{found.note} The search `fewest` would tell whether other edits could.")
        return found

    def _fewest(self, gains: Gains, best: Found, least: int, slack: float, deadline: float) -> Found:
        """Try to beat the greedy edits. A proof counts near misses as flips, so that rounding cannot undo it."""
        most = len(best.pairs) - 1 if best.pairs else min(self.split.cells, self.settings.max_edits or self.split.cells)
        if least > most:
            return best
        for margin in (-slack, slack):  # The second only if the network does not confirm a near miss.
            solved = fewest(gains, least, most, margin, deadline)
            proved = solved.proved and margin < 0
            if solved.allowed is None:
                break
            found = self._greedy(LinearTrials(gains), np.where(solved.allowed, 0.0, -np.inf), np.inf)
            if found.pairs:
                best = found
                break
        if best.pairs:
            unproved = "Rounding leaves open" if solved.proved else "The time ran out before it was clear"
            note = None if proved else f"{unproved} whether fewer edits would do."
            return replace(best, status=Status.OPTIMAL if proved else Status.FOUND, note=note)
        if proved and most == self.split.cells:
            return Found(Status.INFEASIBLE, note=_NO_FLIP)
        return best if solved.proved else Found(Status.TIMEOUT, note="The time ran out before any edits were found.")

    def _confirmed(self, pairs: list[Pair]) -> Pass | None:
        cells, sources = map(list, zip(*pairs))
        features = self.own.features.clone()
        features[cells] = self.sources[sources]
        edited = self.run(features)
        return edited if int(self.split.network.reading.logits(edited.scores).argmax()) == self.target else None

    @property
    def _rounding(self) -> float:
        return max(1e-5, 2 * torch.finfo(self.split.network.runner.dtype).eps)

    def _slack(self, logits: np.ndarray) -> float:
        return self._rounding * (abs(logits.max()) + abs(logits[self.target]))
