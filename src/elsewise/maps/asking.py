"""Putting questions about some images to a fitted explainer, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.status import Status
from elsewise.files.masks import Masks
from elsewise.maps.answer import MapAnswer
from elsewise.maps.answering import Asked, Drawn, draw, finished
from elsewise.maps.decisive import decisive_parts
from elsewise.maps.editing import Editor
from elsewise.maps.targets import Questions
from elsewise.metrics.fragility import statuses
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
    masks: Masks | None = None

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
        reading = self.editor.network.reading
        rows, repeats = np.unique(questions.rows, return_inverse=True)
        given = self.images.fetch(rows)[repeats]
        within = self.masks.read(rows)[repeats] if self.masks else None
        asked = self._asked(given, self.context[questions.rows], questions.weights, within)
        before, drawn = draw(self.editor, asked, plain)
        predicted = reading.logits(before).argmax(1)
        return MapAnswer(
            inputs=given.to(asked.inputs.dtype) if given.is_floating_point() else given,
            status=statuses(drawn.grades, asked.wanted.gather(1, predicted[:, None])[:, 0]),
            source=torch.tensor(questions.rows),
            names=[self.images.name(row) for row in questions.rows.tolist()],
            mixture=questions.weights.clone(),
            predicted_before=predicted.cpu(),
            probabilities_before=reading.probabilities(before).cpu(),
            context=asked.context,
            within=within,
            explainer=self.explainer,
            affines=self.images.affines(questions.rows),
            frames=questions.frames,
            files=self.images.files(questions.rows),
            subjects=self.images.subjects and [self.images.subjects[row] for row in questions.rows.tolist()],
            **self._outcome(given, asked, before, drawn),
        )

    def decisive(self, answer: MapAnswer, rows: np.ndarray) -> MapAnswer:
        """Return the decisive parts of one batch of answers, whose inputs are our `rows`."""
        found, already = (torch.tensor([s == kind for s in answer.status]) for kind in (Status.FOUND, Status.ALREADY))
        # The answer's own mask is in its maps already, so only a further one is applied.
        further = self.masks.read(rows) if self.masks else None
        if further is not None:
            further[~found] = 1
        asked = self._asked(answer.inputs, answer.context, answer.mixture, further)
        masks = [mask for mask in (answer.within, further) if mask is not None]
        device, layout = asked.inputs.device, self.images.layout
        maps = layout.to_standard(answer.maps).to(asked.inputs, copy=True)
        maps[already] = 0
        # Only a find can change its status, and it has passed this check unless the mask or the explainer is new.
        passed = further is None and answer.explainer is self.explainer
        drawn = finished(self.editor, asked, maps, exempt=~found.to(device) | passed)
        # A part of noise is noise, and a search among the parts of a miss could only find some.
        if len(searched := found.nonzero()[:, 0].to(device)):
            for rows_held, part in decisive_parts(self.editor, asked[searched], maps[searched]):
                drawn.adopt(searched, part, rows_held)
        before = self.editor.network.scores(asked.inputs.float(), asked.context)
        checked = statuses(drawn.grades, already)
        return replace(
            answer,
            status=[new if old == Status.FOUND else old for old, new in zip(answer.status, checked)],
            within=reduce(torch.mul, masks) if masks else None,
            whole=answer,
            **self._outcome(answer.inputs, asked, before, drawn),
        )

    def _asked(self, given: Tensor, context: Context, weights: Tensor, within: Tensor | None) -> Asked:
        network = self.editor.network
        inputs = self.images.layout.to_standard(given).to(network.device, network.exact_dtype)
        within = None if within is None else within.to(network.device)
        return Asked(inputs, context, weights.to(network.device), not given.is_floating_point(), within)

    def _outcome(self, given: Tensor, asked: Asked, before: Tensor, drawn: Drawn) -> dict[str, Any]:
        """Return the fields of an answer that follow from its counterfactuals."""
        reading, after = self.editor.network.reading, drawn.scores.cpu()
        counterfactuals = self.images.layout.to_given(drawn.counterfactuals.cpu()).contiguous()
        drift = None
        if reading.has_other_labels:
            drift = reading.label_probabilities(after) - reading.label_probabilities(before.cpu())
            drift[:, reading.label] = 0
        return {
            "counterfactuals": counterfactuals.to(given.dtype) if asked.whole else counterfactuals,
            "maps": counterfactuals - given.to(counterfactuals.dtype),
            # Of classes with equal shares, the one that the classifier then prefers.
            "target": reading.logits(after).nan_to_num().masked_fill(~asked.wanted.cpu(), -torch.inf).argmax(1),
            "predicted_after": reading.logits(after).argmax(1),
            "probabilities_after": reading.probabilities(after),
            "drift": drift,
        }
