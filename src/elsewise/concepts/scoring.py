"""From gradients to the table. Batches leave only counts and sums behind, so the inputs' number costs no memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from elsewise.concepts.fitted import Concept, Fitted
from elsewise.concepts.significance import deals_needed, labellings, ranks, shuffled
from elsewise.concepts.vectors import Separator

DRAWS = 200  # Of random sets for the band, and of halves of the images for the intervals.
_OWN, _RANDOM, _HALVES = 0, slice(1, 1 + DRAWS), slice(1 + DRAWS, None)
_ENDS = (0.025, 0.975)


@dataclass
class _Sums:
    """Over the inputs of one class."""

    count: int
    products: Tensor  # Of the gradient with each image of the fit: (layers, images).
    rising: Tensor  # How many have a logit that rises along each step: (concepts, layers, steps).
    squares: Tensor  # Of the rise along the concept's own step: (concepts, layers).


class Scoring:
    """Takes the gradients of batch after batch, and then tests every concept."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.sums = fitted, dict[int, _Sums]()
        self.steps = [self._steps(concept) for concept in fitted.concepts]
        self.lengths = torch.tensor([[float(vector.step.norm()) for vector in each] for each in fitted.vectors])

    def add(self, gradients: Sequence[Tensor], target: Tensor) -> Tensor:
        """Return the sensitivities of a batch, shaped (N, concepts, layers). They are NaN where its gradient is."""
        products = torch.stack([each @ features.T for each, features in zip(gradients, self.fitted.features)], 1)
        rises = torch.empty(len(target), *self.lengths.shape, 1 + 2 * DRAWS)
        for place, (concept, steps) in enumerate(zip(self.fitted.concepts, self.steps)):
            for layer, weights in enumerate(steps):
                rises[:, place, layer] = products[:, layer, concept.rows] @ weights.T
        sound = products.sum((1, 2)).isfinite()
        for number in target[sound].unique().tolist():
            rows = sound & (target == number)
            if number not in self.sums:
                zeros = (torch.zeros(products.shape[1:]).double(), torch.zeros(rises.shape[1:]).int())
                self.sums[number] = _Sums(0, *zeros, torch.zeros_like(self.lengths).double())
            sums = self.sums[number]
            sums.count += int(rows.sum())
            sums.products += products[rows].double().sum(0)
            sums.rising += (rises[rows] > 0).sum(0)
            sums.squares += rises[rows, ..., _OWN].double().square().sum(0)
        sensitivities = (rises[..., _OWN] / self.lengths).nan_to_num(0, 0, 0)
        return sensitivities.masked_fill(~sound[:, None, None], torch.nan)

    def rows(self, alpha: float) -> Iterator[dict[str, Any]]:
        """Yield the table, by concept, class and layer."""
        fitted, classes = self.fitted, sorted(self.sums)
        means = torch.stack([self.sums[number].products / self.sums[number].count for number in classes], 1)
        for place, concept in enumerate(fitted.concepts):
            own = means[..., concept.rows]
            effects = self._dealt(concept, own, deals_needed(len(fitted.concepts), alpha))
            ranked, random = ranks(effects), self._random(concept, 2)
            for column, number in enumerate(classes):
                for layer, weights in enumerate(self.steps[place]):
                    test, sums = layer * len(classes) + column, self.sums[number]
                    effect = float(effects[0, test])
                    of_examples = float((weights[_HALVES].double() @ own[layer, column]).var())
                    of_inputs = max(0.0, float(sums.squares[place, layer]) / sums.count - effect**2)
                    margin = _margin(of_examples, concept, of_inputs, sums.count)
                    # Concepts may share their counter-examples in any way, which Bonferroni's bound allows.
                    corrected = min(1.0, len(fitted.concepts) * float(ranked.p_of_all[test]))
                    yield {
                        "concept": concept.name,
                        "layer": fitted.layers[layer].name,
                        "target": number,
                        "class_name": fitted.anatomy.names[number],
                        **_scores(sums.rising[place, layer].numpy(), sums.count, random),
                        "effect": effect,
                        "effect_low": effect - margin,
                        "effect_high": effect + margin,
                        "random_effect": float(ranked.chance[test]),
                        "p_value": float(ranked.p_value[test]),
                        "p_corrected": corrected,
                        "significant": corrected <= alpha,
                        "accuracy": fitted.vectors[place][layer].accuracy,
                        "inputs": sums.count,
                        "against": concept.against,
                    }

    def _steps(self, concept: Concept) -> list[Tensor]:
        """Return for each layer the weights of the concept's step, of random sets', and of halves of its images.

        What is found from a random half varies about as much as the whole would with other images.
        """
        random, labels = self._random(concept, 0), concept.is_example
        dealt = np.vstack([labels, shuffled(labels, DRAWS, random)])
        halves = np.hstack([shuffled(np.arange(n) < n // 2, DRAWS, random) for n in (concept.examples, concept.others)])
        separators = self._separators(concept)
        steps = {each: torch.cat([each.steps(dealt), each.steps_among(halves)]).float() for each in set(separators)}
        return [steps[each] for each in separators]

    def _dealt(self, concept: Concept, products: Tensor, deals: int) -> np.ndarray:
        """Return the effects under each labelling, shaped (labellings, layers × classes)."""
        separators, effects = self._separators(concept), []
        for labels in labellings(concept.examples, concept.others, deals, self._random(concept, 1)):
            steps = {each: each.steps(labels) for each in set(separators)}
            effects.append(torch.cat([steps[each] @ own.T for each, own in zip(separators, products)], 1))
        return torch.cat(effects).numpy()

    def _separators(self, concept: Concept) -> list[Separator]:
        """Return one for each layer. Means weigh the images alike at every layer, so one serves them all."""
        method, features = self.fitted.method, self.fitted.features
        made = [Separator(method, each, concept.rows, concept.is_example) for each in features]
        return made[:1] * len(made) if method == "means" else made

    def _random(self, concept: Concept, purpose: int) -> np.random.Generator:
        """A concept's draws do not depend on which others are fitted, or in what order."""
        return np.random.default_rng([self.fitted.seed, concept.examples, concept.others, purpose])


def _scores(rising: np.ndarray, count: int, random: np.random.Generator) -> dict[str, float]:
    """The interval allows for other examples, by halving them, and for other inputs, by Jeffreys' posterior."""
    score, halves = float(rising[_OWN] / count), rising[_HALVES]
    low, high = np.quantile(random.beta(halves + 0.5, count - halves + 0.5), _ENDS).tolist()
    band = np.quantile(rising[_RANDOM] / count, _ENDS).tolist()
    return {
        "score": score,
        "score_low": min(low, score),
        "score_high": max(high, score),
        "random_low": band[0],
        "random_high": band[1],
    }


def _margin(of_examples: float, concept: Concept, of_inputs: float, inputs: int) -> float:
    """Return half the effect's 95% interval, from its variance with other examples and that between inputs."""
    parts = [(of_examples, min(concept.examples, concept.others) - 1), (of_inputs / (inputs - 1 or 1), inputs - 1 or 1)]
    return float(np.sqrt(sum(variance * stdtrit(freedom, _ENDS[1]) ** 2 for variance, freedom in parts)))
