"""A question: pass each input through the network once, and say what may be wrong with the answer."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from elsewise.concepts.answer import COLUMNS, ConceptAnswer
from elsewise.concepts.fitted import Fitted
from elsewise.concepts.passes import Pass, batch_size
from elsewise.concepts.scoring import Scoring
from elsewise.concepts.sets import digests
from elsewise.concepts.significance import shortfall
from elsewise.concepts.targets import Targets
from elsewise.concepts.thumbnails import Thumbnails
from elsewise.concepts.vectors import likeness
from elsewise.core.errors import InputError
from elsewise.core.limits import MOST_VALUES_PER_ANSWER
from elsewise.core.progress import Progress
from elsewise.nets.context import Context
from elsewise.nets.inputs import Images
from elsewise.nets.network import Network

FEW_EXAMPLES = 10


def answer(
    fitted: Fitted,
    network: Network,
    images: Images,
    context: Context,
    targets: Targets,
    alpha: float,
    progress: Progress,
) -> ConceptAnswer:
    shape = (len(images), targets.each, len(fitted.concepts), len(fitted.layers))
    if np.prod(shape) > MOST_VALUES_PER_ANSWER:
        raise InputError(
            f"{np.prod(shape):,} sensitivities are past the limit of {MOST_VALUES_PER_ANSWER:,} values in one answer. "
            "Explain fewer images or classes at a time."
        )
    scoring, known, reading = Scoring(fitted), set(fitted.digests.tolist()), network.reading
    sensitivities, alike = torch.empty(shape), torch.empty(len(images), *shape[2:])
    target, predicted = torch.empty(shape[:2], dtype=torch.long), torch.empty(len(images), dtype=torch.long)
    reused, true_logits = 0, True
    with progress.task("Scoring") as show:
        for rows in images.chunks(size=batch_size(network)):
            batch = images.read(rows)
            reused += sum(digest in known for digest in digests(batch, context[rows]))
            seen = Pass(network, fitted.layers, batch, context[rows], traced=True)
            reading.check(seen.scores)
            predicted[rows], alike[rows] = reading.logits(seen.scores).argmax(1), _likeness(fitted, seen.features)
            target[rows] = predicted[rows, None] if targets.asked is None else targets.asked[rows]
            for column, wanted in enumerate(target[rows].T):
                sensitivities[rows, column] = scoring.add(seen.gradients(wanted), wanted)
            true_logits &= seen.logits.are_true
            del seen  # With its graph, before the next is built.
            show((rows[-1] + 1) / len(images), "")
    if not scoring.sums:
        raise InputError("The network's gradient is NaN or infinite for every image. Check its weights and layers.")
    table = pd.DataFrame(scoring.rows(alpha))[list(COLUMNS)]
    unsound = int(sensitivities[..., 0, 0].isnan().any(1).sum())
    thumbnails, everyone = Thumbnails(images), np.arange(len(images))
    return ConceptAnswer(
        table=table,
        sensitivities=sensitivities.flatten(0, 1),
        likeness=alike.repeat_interleave(targets.each, 0),
        names=[images.name(row) for row in range(len(images)) for _ in range(targets.each)],
        target=target.flatten(),
        predicted=predicted.repeat_interleave(targets.each),
        count=len(images),
        alpha=alpha,
        notes=[*fitted.notes, *_doubts(reused, unsound, true_logits), *_weaknesses(fitted, table, alpha)],
        fitted=fitted,
        extremes={
            (concept.name, layer.name): thumbnails.ends(everyone, alike[:, row, column])
            for row, concept in enumerate(fitted.concepts)
            for column, layer in enumerate(fitted.layers)
        },
        files=images.paths,
    )


def _likeness(fitted: Fitted, features: list[Tensor]) -> Tensor:
    centred = [own - centre for own, centre in zip(features, fitted.centres)]
    by_concept = [
        torch.stack([likeness(own, vector.step, vector.origin) for own, vector in zip(centred, vectors)], 1)
        for vectors in fitted.vectors
    ]
    return torch.stack(by_concept, 1)


def _doubts(reused: int, unsound: int, true_logits: bool) -> Iterator[str]:
    if reused:
        yield (
            f"{reused:,} of the inputs are also examples or counter-examples. An image's gradient leans towards its "
            "own features, which can bias the test. Explain other images."
        )
    if unsound:
        yield f"{unsound:,} of the inputs are left out, since their gradient is NaN or infinite."
    if not true_logits:
        yield (
            "The network's probabilities do not come straight from a softmax or sigmoid, so their logarithm, or "
            "log-odds, stands in for the logit. It is better to give a network that returns logits."
        )


def _weaknesses(fitted: Fitted, table: pd.DataFrame, alpha: float) -> Iterator[str]:
    for concept in fitted.concepts:
        if note := shortfall(concept.name, concept.examples, concept.others, len(table), alpha):
            yield note
        elif min(concept.examples, concept.others) < FEW_EXAMPLES:
            yield (
                f"{concept.name!r} has only {concept.examples} examples and {concept.others} counter-examples, so the "
                "test will miss all but a strong reliance. For good power, it needs at least 30 and 100."
            )
    for layer, chance in table.groupby("layer", sort=False)["random_effect"].max().items():
        if chance == 0:
            yield f"At the layer {layer!r} no step changes the logit, so its scores say nothing. Name another layer."
