"""Trying edits on a head that is not linear: through its summaries, or through whole passes of the network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import explained
from elsewise.nets.replay import in_float64
from elsewise.swaps.attention import Mixtures
from elsewise.swaps.batch import Batch, log_odds
from elsewise.swaps.greedy import Walks
from elsewise.swaps.heads import Head

# In multiplications for one step. Past the first, which takes a CPU a few seconds, a shortlist gets the second.
MOST_WORK, SHORTLIST_WORK, LEAST_SHORTLIST = 2**36, 2**32, 16
_VALUES_AT_ONCE, _LEAST_ROWS = 2**19, 128
_CLOSE, _MOST_CLOSE = 1e-5, 256
_WORK_OF_A_CALL = 2**24
Block = tuple[np.ndarray, np.ndarray]  # Some cells and some sources, for every edit that joins one of each.


def images_at_once(head: Head, pairs: int) -> int:
    """Return how many images can share their steps on a head that is not linear. Only small searches gain by it."""
    if head.kind == "attention" or head.tail.sides:
        return 1
    return max(1, min(8 * _VALUES_AT_ONCE // head.size, MOST_WORK // max(1, head.tail.work)) // pairs)


class NetworkTrials(ABC):
    """Tries every edit; or, for one image where that takes too long, those that the gradient favours."""

    def __init__(self, batch: Batch, bonus: np.ndarray | None, work: int, exhaustive: bool) -> None:
        self.batch, self.split, self.features = batch, batch.split, batch.own.features.clone()
        shape = len(batch), batch.split.cells, batch.sources.shape[1]
        self._bonus = np.zeros(shape) if bonus is None else bonus.copy()
        self.shortlisted = not exhaustive and work * shape[1] * shape[2] > MOST_WORK
        self._shortlist = max(LEAST_SHORTLIST, SHORTLIST_WORK // max(1, work))
        self.images = np.empty(0, int)  # Those that were looked at last, and are still being edited.

    def advance(self, walks: Walks, images: np.ndarray, hurried: bool) -> None:
        if len(images) != len(self.images):
            self._look(images)
        merit = self._merits(self._bonus[images]).reshape(len(images), -1)
        best = merit.max(1)
        chosen = (merit >= (best - self._tie * self._scales)[:, None]).argmax(1)
        walks.stuck[images] = best == -np.inf
        if not len(images := images[best > -np.inf]):
            return
        cells, sources = np.divmod(chosen[best > -np.inf], self._bonus.shape[2])
        self.features[images, cells] = self.batch.sources[images, sources]
        self._bonus[images, cells], self._bonus[images, :, sources] = -np.inf, -np.inf
        logits, done = self._look(images), walks.counts[images]
        walks.pairs[images, done, 0], walks.pairs[images, done, 1], walks.counts[images] = cells, sources, done + 1
        walks.odds[images, done] = self._odds(logits)[:, 0].numpy()
        walks.close[images] = self._behind <= self.batch.rounding * self._scales

    @property
    def _tie(self) -> float:
        """Log-odds this close, as a share of the logits, differ by rounding alone."""
        return 4 * torch.finfo(self.split.network.exact_dtype).eps

    def _look(self, images: np.ndarray) -> Tensor:
        self.images = images
        logits = self._logits_now().double().cpu()
        top, own = logits.numpy().max(1), logits.numpy()[np.arange(len(images)), self.batch.targets[images]]
        self._behind, self._scales = top - own, np.nan_to_num(1 + abs(top) + abs(own), nan=1, posinf=1)
        return logits

    def _merits(self, bonus: np.ndarray) -> np.ndarray:
        """Return the target's log-odds after each edit, plus `bonus`."""
        odds, is_open = np.full(bonus.shape, -np.inf), bonus.max(0) > -np.inf
        if self.shortlisted and is_open.sum() > self._shortlist:
            promise = np.nan_to_num(self._estimates().double().cpu().numpy()) + bonus[0]
            is_open &= promise >= np.partition(promise, -self._shortlist, axis=None)[-self._shortlist]
            is_open.flat[np.flatnonzero(is_open)[self._shortlist :]] = False
        if self.shortlisted:
            blocks = [(np.array([row]), np.flatnonzero(is_open[row])) for row in np.flatnonzero(is_open.any(1))]
        else:
            blocks = [(np.flatnonzero(is_open.any(1)), np.flatnonzero(is_open.any(0)))]
        for run in _runs(blocks, max(1, self._rows_at_once() // len(bonus))):
            found, start = self._odds(self._tried(run)).nan_to_num(-torch.inf).cpu().numpy(), 0
            for rows, columns in run:
                end = start + len(rows) * len(columns)
                odds[:, rows[:, None], columns], start = found[:, start:end].reshape(len(bonus), len(rows), -1), end
        return np.add(odds, bonus, out=odds)

    def _odds(self, logits: Tensor) -> Tensor:
        return log_odds(logits.unflatten(0, (len(self.images), -1)), self.batch.targets[self.images])

    def _estimates(self) -> Tensor:
        """Return each edit's log-odds to first order, up to a constant."""
        (slope,) = self._slope(self.features, lambda cells: self.split.replayed(self.batch.own, cells)[self.split.end])
        return slope @ self.batch.sources[0].T - (slope * self.features[0]).sum(1, keepdim=True)

    def _slope(self, point: Tensor, to_end: Callable[[Tensor], Tensor]) -> Tensor:
        with torch.enable_grad():
            point = point.detach().requires_grad_()
            return torch.autograd.grad(self._odds(self.split.logits(to_end(point)[None])).sum(), point)[0]

    @abstractmethod
    def _logits_now(self) -> Tensor: ...

    @abstractmethod
    def _tried(self, run: list[Block]) -> Tensor:
        """Return the logits after each edit, one image after another."""

    def _rows_at_once(self) -> int:
        return _LEAST_ROWS


class HeadTrials(NetworkTrials):
    def __init__(self, head: Head, batch: Batch, bonus: np.ndarray | None, exhaustive: bool) -> None:
        super().__init__(batch, bonus, head.tail.work, exhaustive)
        self.head = head
        self._states = [summary.facing(batch.split, batch.own, batch.sources) for summary in head.summaries]

    @property
    def _tie(self) -> float:
        return super()._tie if self.head.exact is None else 1e-12

    def _merits(self, bonus: np.ndarray) -> np.ndarray:
        """Edits that are nearly the best are tried again in float64, so that rounding decides no tie."""
        merits = super()._merits(bonus).reshape(len(bonus), -1)
        if (exact := self.head.exact) is None:
            return merits
        near = merits > (merits.max(1) - _CLOSE * self._scales)[:, None]
        most = max(2, min(_MOST_CLOSE, 8 * _VALUES_AT_ONCE // self.features[0].numel()))
        for place in np.flatnonzero(near.sum(1) > 1):
            image, close = self.images[place], np.union1d(np.flatnonzero(near[place])[:most], merits[place].argmax())
            cells, sources = np.divmod(close, bonus.shape[2])
            values = {slot: in_float64(each) for slot, each in self.batch.own[[image]].values.items()}
            grids = self.features[image].double().repeat(len(close), 1, 1)
            grids[np.arange(len(close)), cells] = self.batch.sources[image, sources].double()
            ends = exact.many([self.split.placed(values[self.split.cut], grids[:, None])], values)
            odds = log_odds(self.split.logits(ends)[None], self.batch.targets[[image]])[0].cpu().numpy()
            merits[place] = -np.inf
            merits[place, close] = odds + bonus[place, cells, sources]
        return merits

    def _logits_now(self) -> Tensor:
        features, images = self.features[self.images], torch.from_numpy(self.images).to(self.features.device)
        values = self.split.replayed(self.batch.own[self.images], features)
        self._afters, self._needed = [at(values, features, images) for at in self._states], self.head.needed(values)
        return self.split.logits(values[self.split.end].reshape(len(images), -1))

    def _tried(self, run: list[Block]) -> Tensor:
        numbers = ([torch.from_numpy(axis).to(self.features.device) for axis in block] for block in run)
        parts = [self.head.edited(self._afters, rows, columns) for rows, columns in numbers]
        starts = parts[0] if len(parts) == 1 else [torch.cat(each, 1) for each in zip(*parts)]
        return self.split.logits(self.head.tail.many([each.flatten(0, 1) for each in starts], self._needed))

    def _estimates(self) -> Tensor:
        if not isinstance(after := self._afters[0], Mixtures):
            return super()._estimates()
        # The attention itself is far from linear in a patch, so only the tail is taken to first order.
        slot, tail = self.head.tail.starts[0], self.head.tail
        slope = self._slope(self._needed[slot], lambda at: tail.run({**self._needed, slot: at})[tail.ends[0]])
        return after.along(slope.reshape(after.means.shape[1:]))

    def _rows_at_once(self) -> int:
        """Few enough to stay in a CPU's cache, but enough to share the reading of large weights."""
        size = self.head.size + self.split.reading.classes
        rows = (_VALUES_AT_ONCE if self.features.is_cpu else 64 * _VALUES_AT_ONCE) // size
        return max(1, rows, min(_LEAST_ROWS, 16 * _VALUES_AT_ONCE // size))


class PassTrials(NetworkTrials):
    """For one image, and a head that cannot be recorded, such as one that branches on its values."""

    def __init__(self, batch: Batch, bonus: np.ndarray | None, exhaustive: bool) -> None:
        super().__init__(batch, bonus, batch.split.work + _WORK_OF_A_CALL, exhaustive)

    def _logits_now(self) -> Tensor:
        return self.batch.logits([0], self.features)

    def _tried(self, run: list[Block]) -> Tensor:
        (features,), (sources,) = self.features, self.batch.sources
        edits = ((row, column) for rows, columns in run for row in rows for column in columns)
        edited = (features.index_put((torch.tensor(row),), sources[column]) for row, column in edits)
        return torch.cat([self.batch.logits([0], each[None]) for each in edited])

    def _estimates(self) -> Tensor:
        with explained("This head is slow, and gives no gradient to draw up a shortlist", "Give exhaustive=True."):
            return super()._estimates()


def _runs(blocks: list[Block], size: int) -> Iterator[list[Block]]:
    """Cut and join blocks into runs of about `size` edits."""
    run, count = list[Block](), 0
    for rows, columns in blocks:
        tall, wide = max(1, size // max(1, len(columns))), math.ceil(len(columns) / math.ceil(len(columns) / size or 1))
        for top in range(0, len(rows), tall):
            for left in range(0, len(columns), wide):
                block = rows[top : top + tall], columns[left : left + wide]
                if run and count + len(block[0]) * len(block[1]) > size:
                    yield run
                    run, count = [], 0
                run, count = [*run, block], count + len(block[0]) * len(block[1])
    if run:
        yield run
