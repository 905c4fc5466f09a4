"""A torch module as a model. It is given the data's columns, in order, as one float tensor."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from torch import Tensor, nn

from elsewise.core.borrowing import frozen
from elsewise.core.errors import InputError, explained, listing
from elsewise.core.scores import kind_of, sum_to_one
from elsewise.tables.feeding import spread
from elsewise.tables.margins import both_sides, lead, odds_from_logits
from elsewise.tables.predictor import Predictor, winners

_SAMPLE = 512
_BATCH = 2**14


class Module(Predictor):
    """One output is a logit or a probability when the goal is a class, and a prediction when it is a range."""

    gives = "probability"

    def __init__(self, net: nn.Module, data: pd.DataFrame) -> None:
        self.net, self.description = net, f"the torch module {type(net).__name__}"
        self.columns = self.used = tuple(data.columns)
        if any(map(nn.parameter.is_lazy, net.parameters())):
            raise InputError("The module is not fitted: its lazy layers have no weights yet. Train it first.")
        self.sample = spread(data, _SAMPLE)
        if words := [name for name, column in self.sample.items() if not _holds_numbers(column)]:
            raise InputError(
                f"A torch module takes numbers, and `data` has other columns: {listing(map(repr, words))}. "
                "Leave them out, or give a function that encodes a DataFrame and calls the module."
            )
        cause = f"The module fails on the {data.shape[1]} columns of `data`"
        with explained(cause, "Give just its inputs, in order, without a label or an id."), self._running(True):
            inputs = self._tensor(self.sample)
            scores = self._forward(inputs.requires_grad_())
            if not (scored := ~scores.isnan().any(1)).any():
                raise InputError("The module returns NaN for every row of `data`. Fill the data's gaps first.")
            self.smooth = scores.requires_grad
            self._kind = kind_of(self._forward(inputs[scored]).float())
        count = scores.shape[1]
        if count > 1 and self._kind == "probabilities" and not sum_to_one(scores[scored]):
            raise InputError(
                f"The module's {count} outputs lie in [0, 1] but do not sum to one, so they seem to be several "
                "labels. Wrap it in a module that returns the one that you mean."
            )
        self.labels, self.gives_one_number = tuple(range(max(2, count))), count == 1
        self.sample_outputs = self.outputs(self.sample)

    def outputs(self, frame: pd.DataFrame) -> np.ndarray:
        scores = self._scores(frame)
        return both_sides(scores, 1.0) if self._kind == "probabilities" else softmax(both_sides(scores), axis=1)

    def numbers(self, frame: pd.DataFrame) -> np.ndarray:
        return self._scores(frame)[:, 0]

    def decisions(self, frame: pd.DataFrame) -> np.ndarray:
        return winners(both_sides(self._scores(frame), self._kind == "probabilities"))

    def margins(self, frame: pd.DataFrame, target: int, threshold: float | None) -> np.ndarray:
        if self._kind == "probabilities":
            return super().margins(frame, target, threshold)
        logits = both_sides(self._scores(frame))
        return lead(logits, target) if threshold is None else odds_from_logits(logits, target, threshold)

    def margin_slopes(self, frame: pd.DataFrame, target: int, threshold: float | None) -> np.ndarray:
        def margin(scores: Tensor) -> Tensor:
            shares = self._kind == "probabilities"
            if scores.shape[1] == 1:
                scores = torch.cat([1 - scores if shares else torch.zeros_like(scores), scores], 1)
            logits = scores.clamp(min=1e-30).log() if shares else scores
            rivals = torch.cat([logits[:, :target], logits[:, target + 1 :]], 1)
            return logits[:, target] - (rivals.amax(1) if threshold is None else rivals.logsumexp(1))

        return self.slopes(frame, margin)

    def slopes(self, frame: pd.DataFrame, of: Callable[[Tensor], Tensor] = torch.ravel) -> np.ndarray:
        """Return the gradient, by column, of a number made `of` each row's outputs."""
        gradients = []
        with self._running(True):
            for batch in self._tensor(frame).split(_BATCH):
                batch = batch.detach().requires_grad_()
                gradients += torch.autograd.grad(of(self._forward(batch)).sum(), batch)
        return _as_array(gradients)

    def _scores(self, frame: pd.DataFrame) -> np.ndarray:
        with self._running(False):
            return _as_array([self._forward(batch) for batch in self._tensor(frame).split(_BATCH)])

    def _forward(self, batch: Tensor) -> Tensor:
        # A copy, since the module may work in place.
        output: Any = self.net(batch.clone())
        output = getattr(output, "logits", output)
        return (output[0] if isinstance(output, tuple | list) else output).reshape(len(batch), -1)

    def _tensor(self, frame: pd.DataFrame) -> Tensor:
        values = np.ascontiguousarray(frame[list(self.columns)].to_numpy(float, na_value=np.nan))
        return torch.tensor(values, dtype=self._weight.dtype, device=self._weight.device)

    @property
    def _weight(self) -> Tensor:
        held = (*self.net.parameters(), *self.net.buffers())
        return next((tensor for tensor in held if tensor.is_floating_point()), torch.zeros(0, dtype=torch.float32))

    @contextmanager
    def _running(self, gradients: bool) -> Iterator[None]:
        with torch.inference_mode(False), torch.set_grad_enabled(gradients), frozen(self.net, self._weight.device):
            yield


def _as_array(batches: Sequence[Tensor]) -> np.ndarray:
    return torch.cat(list(batches)).cpu().double().numpy()


def _holds_numbers(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column.cat.categories if column.dtype == "category" else column)
