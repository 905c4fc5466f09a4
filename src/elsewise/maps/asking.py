"""Putting questions about some images to a fitted explainer, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from elsewise.core.status import Status
from elsewise.maps.answer import MapAnswer
from elsewise.maps.answering import draw
from elsewise.maps.editing import Editor
from elsewise.maps.targets import Questions
from elsewise.nets.context import Context
from elsewise.nets.inputs import Images

if TYPE_CHECKING:
    from elsewise.maps.explainer import CounterfactualMaps


@dataclass(frozen=True)
class Sitting:
    """An explainer and checked images, while the classifier is frozen."""

    explainer: "CounterfactualMaps"
    editor: Editor
    images: Images
    context: Context

    def predicted(self, rows: np.ndarray | None = None) -> Tensor:
        """Return the classifier's decision for `rows`, or for every image."""
        network = self.editor.network
        parts = (
            network.scores(self.images.read(part), self.context[part])
            for part in self.images.chunks(rows, network.batch_size)
        )
        return torch.cat([network.reading.logits(scores).argmax(1).cpu() for scores in parts])

    def answers(self, questions: Questions, plain: bool = False) -> Iterator[MapAnswer]:
        """Yield the answers in parts that take little memory."""
        size = self.editor.network.batch_size
        for start in range(0, len(questions), size):
            yield self._answer(questions[start : start + size], plain)

    def _answer(self, questions: Questions, plain: bool) -> MapAnswer:
        network, layout = self.editor.network, self.images.layout
        reading, context = network.reading, self.context[questions.rows]
        rows, repeats = np.unique(questions.rows, return_inverse=True)
        given = self.images.fetch(rows)[repeats]
        whole = not given.is_floating_point()
        exact = torch.float64 if network.runner.dtype == torch.float64 else torch.float32
        inputs = layout.to_standard(given).to(network.device, exact)
        drawn = draw(self.editor, inputs, context, questions.weights.to(network.device), whole, plain)
        counterfactuals = layout.to_given(drawn.counterfactuals.cpu()).contiguous()
        before, after = drawn.before.cpu(), drawn.after.cpu()
        largest = questions.weights == questions.weights.amax(1, keepdim=True)
        drift = None
        if reading.has_other_labels:
            drift = reading.label_probabilities(after) - reading.label_probabilities(before)
            drift[:, reading.label] = 0
        return MapAnswer(
            inputs=given if whole else given.to(exact),
            counterfactuals=counterfactuals.to(given.dtype) if whole else counterfactuals,
            maps=counterfactuals - given.to(exact),
            status=[
                Status.NOT_FOUND if not reached else Status.ALREADY if already else Status.FOUND
                for already, reached in zip(drawn.already.tolist(), drawn.reached.tolist())
            ],
            source=torch.tensor(questions.rows),
            names=[self.images.name(row) for row in questions.rows.tolist()],
            # Of classes with equal shares, the one that the classifier then prefers.
            target=reading.logits(after).nan_to_num().masked_fill(~largest, -torch.inf).argmax(1),
            mixture=questions.weights.clone(),
            predicted_before=reading.logits(before).argmax(1),
            predicted_after=reading.logits(after).argmax(1),
            probabilities_before=reading.probabilities(before),
            probabilities_after=reading.probabilities(after),
            drift=drift,
            context=context,
            explainer=self.explainer,
        )
