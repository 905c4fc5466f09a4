"""Trying edits on a head that is not linear: through its summaries, or through whole passes of the network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import explained
from elsewise.nets.replay import in_float64
from elsewise.nets.split import Pass, Split
from elsewise.swaps.attention import Mixtures
from elsewise.swaps.heads import Head

# In multiplications for one step. Past the first, which takes a CPU a few seconds, a shortlist gets the second.
MOST_WORK, SHORTLIST_WORK, LEAST_SHORTLIST = 2**36, 2**32, 16
_VALUES_AT_ONCE, _LEAST_ROWS = 2**19, 128
_CLOSE, _MOST_CLOSE = 1e-5, 256
_WORK_OF_A_CALL = 2**24
Block = tuple[np.ndarray, np.ndarray]  # Some cells and some sources, for every edit that joins one of each.


class NetworkTrials(ABC):
    """Tries every edit; or, where that takes too long, those that the gradient favours."""

    logits: np.ndarray

    def __init__(self, split: Split, own: Pass, sources: Tensor, target: int, work: int, exhaustive: bool) -> None:
        self.split, self.own, self.sources, self.target = split, own, sources, target
        self.features = own.features.clone()
        self.shortlisted = not exhaustive and work * len(self.features) * len(sources) > MOST_WORK
        self._shortlist = max(LEAST_SHORTLIST, SHORTLIST_WORK // max(1, work))
        self._look()

    @property
    def tie(self) -> float:
        return 4 * torch.finfo(self.split.network.exact_dtype).eps * self._scale

    @property
    def _scale(self) -> float:
        return 1 + max(abs(self.logits.max()), abs(self.logits[self.target]))

    def log_odds(self, bonus: np.ndarray) -> np.ndarray:
        odds, is_open = np.full(bonus.shape, -np.inf), bonus > -np.inf
        if self.shortlisted and is_open.sum() > self._shortlist:
            promise = np.nan_to_num(self._estimates().double().cpu().numpy()) + bonus
            is_open &= promise >= np.partition(promise, -self._shortlist, axis=None)[-self._shortlist]
            is_open.flat[np.flatnonzero(is_open)[self._shortlist :]] = False
        if self.shortlisted:
            blocks = [(np.array([row]), np.flatnonzero(is_open[row])) for row in np.flatnonzero(is_open.any(1))]
        else:
            blocks = [(np.flatnonzero(is_open.any(1)), np.flatnonzero(is_open.any(0)))]
        for batch in _batches(blocks, self._rows_at_once()):
            found, start = self._odds(self._tried(batch)).nan_to_num(-torch.inf).cpu().numpy(), 0
            for rows, columns in batch:
                end = start + len(rows) * len(columns)
                odds[rows[:, None], columns], start = found[start:end].reshape(len(rows), -1), end
        return odds

    def apply(self, cell: int, source: int) -> None:
        self.features[cell] = self.sources[source]
        self._look()

    def _odds(self, logits: Tensor) -> Tensor:
        classes = logits.T.clone(memory_format=torch.contiguous_format)  # Sums over a short last axis are slow.
        own = classes[self.target].clone()
        classes[self.target] = -torch.inf
        return own - classes.logsumexp(0)

    def _estimates(self) -> Tensor:
        """Return each edit's log-odds to first order, up to a constant."""
        slope = self._slope(self.features, lambda cells: self.split.replayed(self.own, cells)[self.split.end])
        return slope @ self.sources.T - (slope * self.features).sum(1, keepdim=True)

    def _slope(self, point: Tensor, to_end: Callable[[Tensor], Tensor]) -> Tensor:
        with torch.enable_grad():
            point = point.detach().requires_grad_()
            return torch.autograd.grad(self._odds(self.split.logits(to_end(point)[None])).sum(), point)[0]

    @abstractmethod
    def _look(self) -> None:
        """Find the logits of the features as they are now."""

    @abstractmethod
    def _tried(self, batch: list[Block]) -> Tensor:
        """Return the logits after each edit."""

    def _rows_at_once(self) -> int:
        return _LEAST_ROWS


class HeadTrials(NetworkTrials):
    def __init__(self, head: Head, split: Split, own: Pass, sources: Tensor, target: int, exhaustive: bool) -> None:
        self.head = head
        self._states = [summary.facing(split, own, sources) for summary in head.summaries]
        super().__init__(split, own, sources, target, head.tail.work, exhaustive)

    @property
    def tie(self) -> float:
        return super().tie if self.head.exact is None else 1e-12 * self._scale

    def log_odds(self, bonus: np.ndarray) -> np.ndarray:
        """Edits that are nearly the best are tried again in float64, so that rounding decides no tie."""
        odds = super().log_odds(bonus)
        merit = odds + bonus
        close = np.flatnonzero(merit > merit.max() - _CLOSE * self._scale)
        if (exact := self.head.exact) and len(close) > 1:
            odds.flat[close] = -np.inf
            close = np.union1d(
                close[: max(2, min(_MOST_CLOSE, 8 * _VALUES_AT_ONCE // self.features.numel()))], merit.argmax()
            )
            cells, sources = np.divmod(close, bonus.shape[1])
            values = {slot: in_float64(each) for slot, each in self.own.values.items()}
            grids = self.features.double().repeat(len(close), 1, 1)
            grids[np.arange(len(close)), cells] = self.sources[sources].double()
            ends = exact.many([self.split.placed(values[self.split.cut], grids)], values)
            odds.flat[close] = self._odds(self.split.logits(ends)).cpu().numpy()
        return odds

    def _look(self) -> None:
        values = self.split.replayed(self.own, self.features)
        self.logits = self.split.logits(values[self.split.end][None])[0].double().cpu().numpy()
        self._afters, self._needed = [at(values, self.features) for at in self._states], self.head.needed(values)

    def _tried(self, batch: list[Block]) -> Tensor:
        numbers = ([torch.from_numpy(axis).to(self.features.device) for axis in block] for block in batch)
        parts = [self.head.edited(self._afters, self._needed, rows, columns) for rows, columns in numbers]
        starts = parts[0] if len(parts) == 1 else [torch.cat(each) for each in zip(*parts)]
        return self.split.logits(self.head.tail.many(starts, self._needed))

    def _estimates(self) -> Tensor:
        if not isinstance(after := self._afters[0], Mixtures):
            return super()._estimates()
        # The attention itself is far from linear in a patch, so only the tail is taken to first order.
        slot, tail = self.head.tail.starts[0], self.head.tail
        slope = self._slope(self._needed[slot], lambda at: tail.run({**self._needed, slot: at})[tail.ends[0]])
        return after.along(slope.reshape(after.means.shape[1:]))

    def _rows_at_once(self) -> int:
        """Few enough to stay in a CPU's cache, but enough to share the reading of large weights."""
        size = sum(self._needed[slot].numel() for slot in self.head.tail.starts) + len(self.logits)
        rows = (_VALUES_AT_ONCE if self.features.is_cpu else 64 * _VALUES_AT_ONCE) // size
        return max(1, rows, min(_LEAST_ROWS, 16 * _VALUES_AT_ONCE // size))


class PassTrials(NetworkTrials):
    """For a head that cannot be recorded, such as one that branches on its values."""

    def __init__(
        self, run: Callable[[Tensor], Pass], split: Split, own: Pass, sources: Tensor, target: int, exhaustive: bool
    ) -> None:
        self._run = run
        super().__init__(split, own, sources, target, split.work + _WORK_OF_A_CALL, exhaustive)

    def _look(self) -> None:
        self.logits = self._logits(self.features)[0].double().cpu().numpy()

    def _tried(self, batch: list[Block]) -> Tensor:
        edits = ((row, column) for rows, columns in batch for row in rows for column in columns)
        edited = (self.features.index_put((torch.tensor(row),), self.sources[column]) for row, column in edits)
        return torch.cat([self._logits(features) for features in edited])

    def _estimates(self) -> Tensor:
        with explained("This head is slow, and gives no gradient to draw up a shortlist", "Give exhaustive=True."):
            return super()._estimates()

    def _logits(self, features: Tensor) -> Tensor:
        return self.split.network.reading.logits(self._run(features).scores)


def _batches(blocks: list[Block], size: int) -> Iterator[list[Block]]:
    """Cut and join blocks into batches of about `size` edits."""
    batch, count = list[Block](), 0
    for rows, columns in blocks:
        tall, wide = max(1, size // max(1, len(columns))), math.ceil(len(columns) / math.ceil(len(columns) / size or 1))
        for top in range(0, len(rows), tall):
            for left in range(0, len(columns), wide):
                block = rows[top : top + tall], columns[left : left + wide]
                if batch and count + len(block[0]) * len(block[1]) > size:
                    yield batch
                    batch, count = [], 0
                batch, count = [*batch, block], count + len(block[0]) * len(block[1])
    if batch:
        yield batch
