"""From some images' features and their distractors' to edits that the user's own network has confirmed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from elsewise.core.errors import InputError
from elsewise.core.status import Status
from elsewise.swaps.batch import Batch, log_odds
from elsewise.swaps.fewest import MOST_GAINS, fewest
from elsewise.swaps.greedy import Trials, Walks
from elsewise.swaps.heads import Head
from elsewise.swaps.linear import Gains, Linear, LinearTrials
from elsewise.swaps.settings import Settings
from elsewise.swaps.trials import HeadTrials, NetworkTrials, PassTrials

_EARLIER = "A transformer may decide before its last block. Name an earlier one with layers= (--layers)."
_SHORTLISTED = "Each step tried only the edits that the gradient favours, since this head is slow."
_POWERS_OF_WEIGHT, _HALVINGS = (-7.0, 1.0), 5
_NO_FLIP = "No set of swaps with these distractors makes the target win."
_NONE = np.empty(0)


@dataclass(slots=True)
class Found:
    status: Status
    pairs: np.ndarray  # As in `Walks`, as are the odds. Both are empty unless the network has confirmed the flip.
    odds: np.ndarray
    note: str | None = None

    @classmethod
    def nothing(cls, status: Status, note: str) -> "Found":
        return cls(status, _NONE, _NONE, note)


@dataclass(frozen=True, eq=False)
class Search:
    batch: Batch
    head: Head | None
    settings: Settings

    def results(self, likeness: Callable[[int], np.ndarray] | None = None) -> list[Found]:
        """`likeness` says for a row how surely each cell and source show the same part."""
        batch, weights = self.batch, None if self.head is None else self.head.linear
        if self.settings.search == "fewest" and (
            weights is None or weights[..., 0].size * batch.sources.shape[1] > MOST_GAINS
        ):
            raise InputError(
                "The fewest edits can be found only for a linear head, and for a flattened one only with up to "
                f"{MOST_GAINS:,} pairs of cells times classes. Give fewer distractors, or use the greedy search."
            )
        trials, started = self._trials(None), time.monotonic()
        results = self._greedy(trials, started + len(batch) * self.settings.seconds)
        seconds = self.settings.seconds - (time.monotonic() - started) / len(batch)
        if likeness:
            results = [
                self._of(row)._matched(found, likeness(row), seconds) if len(found.pairs) else found
                for row, found in enumerate(results)
            ]
        if weights is not None:
            return self._judged(weights, results, seconds)
        shortlisted = isinstance(trials, NetworkTrials) and trials.shortlisted
        for found in results:
            too_late = found.status == Status.NOT_FOUND and batch.split.tap.arrangement.startswith("tokens")
            notes = [found.note, too_late and _EARLIER, shortlisted and _SHORTLISTED]
            found.note = " ".join(note for note in notes if note) or None
        return results

    def _of(self, row: int) -> "Search":
        return replace(self, batch=self.batch[[row]])

    def _trials(self, bonus: np.ndarray | None) -> Trials:
        if self.head is None:
            return PassTrials(self.batch, bonus, self.settings.exhaustive)
        if self.head.linear is None:
            return HeadTrials(self.head, self.batch, bonus, self.settings.exhaustive)
        return LinearTrials(self.head.linear, self.batch, bonus)

    @property
    def _most(self) -> int:
        return min(cells := self.batch.split.cells, self.settings.max_edits or cells)

    def _greedy(self, trials: Trials, deadline: float, most: int | None = None) -> list[Found]:
        most = min(most or self._most, self._most)
        walks, going = Walks.begun(len(self.batch), most), np.arange(len(self.batch))
        late = time.monotonic() > deadline
        while len(going):
            trials.advance(walks, going, late)
            # Our sums round otherwise than the network's, so it has the last word on all that is close.
            if len(close := going[walks.close[going]]):
                walks.close[close] = self._confirmed(walks, close)
            going = going[~(walks.close | walks.stuck | (walks.counts == most))[going]]
            if late := time.monotonic() > deadline:
                break
        ended = walks.stuck | (walks.counts == most)
        return [
            Found(Status.FOUND, pairs[:count], odds[:count])
            if flipped
            else Found.nothing(Status.NOT_FOUND, f"The target had not won after {count} edits.")
            if over
            else Found.nothing(Status.TIMEOUT, f"The time ran out after {count} edits.")
            for count, pairs, odds, flipped, over in zip(
                walks.counts.tolist(), walks.pairs, walks.odds, walks.close.tolist(), ended.tolist()
            )
        ]

    def _confirmed(self, walks: Walks, rows: np.ndarray) -> np.ndarray:
        """Say for which rows the network itself decides for the target, and note its own odds."""
        batch, counts = self.batch, walks.counts[rows]
        places, steps = np.nonzero(np.arange(walks.pairs.shape[1]) < counts[:, None])
        (cells, sources), features = walks.pairs[rows[places], steps].T, batch.own.features[rows]
        features[places, cells] = batch.sources[rows[places], sources]
        logits = batch.logits(rows, features).cpu()
        walks.odds[rows, counts - 1] = log_odds(logits[:, None].double(), batch.targets[rows])[:, 0].numpy()
        return logits.argmax(1).numpy() == batch.targets[rows]

    def _matched(self, plain: Found, likeness: np.ndarray, seconds: float) -> Found:
        """Give likeness as much weight as it can have while the flip takes at most one edit more than `plain`."""
        batch, deadline = self.batch, time.monotonic() + seconds
        logits = batch.split.network.reading.logits(batch.own.scores)
        # The weight is counted in what an edit must gain, so that the scale of the logits does not matter.
        unit = -float(log_odds(logits[:, None].double(), batch.targets)) / len(plain.pairs)
        results, (low, high) = [plain], _POWERS_OF_WEIGHT
        for _ in range(_HALVINGS):
            power = (low + high) / 2
            (found,) = self._greedy(self._trials(likeness[None] * unit * 2**power), deadline, len(plain.pairs) + 1)
            if found.status == Status.TIMEOUT:
                results = [replace(each, note="The time ran out while parts were matched.") for each in results]
                break
            results += [found] if len(found.pairs) else []
            low, high = (power, high) if len(found.pairs) else (low, power)
        return max(results, key=lambda each: likeness[*each.pairs.T].mean())

    def _judged(self, weights: np.ndarray, results: list[Found], seconds: float) -> list[Found]:
        """Say of each result on a linear head whether fewer edits could do, or any."""
        never = self.batch.split.cells + 1
        known = [len(found.pairs) or never for found in results]
        for row, least in enumerate(Linear.of(weights, self.batch).least_edits(known, self.batch.rounding)):
            if least == never:
                results[row] = Found.nothing(Status.INFEASIBLE, _NO_FLIP)
            elif least == known[row]:
                results[row].status = Status.OPTIMAL
            elif self.settings.search == "fewest":
                results[row] = self._of(row)._fewest(weights, results[row], least, time.monotonic() + seconds)
            elif results[row].status == Status.NOT_FOUND:
                results[row].note = f"{results[row].note} The search `fewest` would tell whether other edits could."
        return results

    def _fewest(self, weights: np.ndarray, best: Found, least: int, deadline: float) -> Found:
        """Try to beat the greedy edits. A proof counts near misses as flips, so that rounding cannot undo it."""
        most = len(best.pairs) - 1 if len(best.pairs) else self._most
        if least > most:
            return best
        gains = Gains(Linear.of(weights, self.batch))
        slack = self.batch.rounding * gains.scale
        for margin in (-slack, slack):  # The second only if the network does not confirm a near miss.
            solved = fewest(gains, least, most, margin, deadline)
            proved = solved.proved and margin < 0
            if solved.allowed is None:
                break
            (found,) = self._greedy(self._trials(np.where(solved.allowed, 0.0, -np.inf)[None]), np.inf)
            if len(found.pairs):
                best = found
                break
        if len(best.pairs):
            unproved = "Rounding leaves open" if solved.proved else "The time ran out before it was clear"
            note = None if proved else f"{unproved} whether fewer edits would do."
            return replace(best, status=Status.OPTIMAL if proved else Status.FOUND, note=note)
        if proved and most == self.batch.split.cells:
            return Found.nothing(Status.INFEASIBLE, _NO_FLIP)
        return best if solved.proved else Found.nothing(Status.TIMEOUT, "The time ran out before any edits were found.")
