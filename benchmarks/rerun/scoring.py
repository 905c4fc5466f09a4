"""Scoring any method's maps on the test scenes: NCC, what else changes, and whether the maps lean positive."""

import torch

from elsewise.core.status import Status
from elsewise.datasets.shapes import CLASSES
from elsewise.metrics.correlation import ncc
from rerun.data import OTHER_FACTORS

RED, BLUE = CLASSES.index("red"), CLASSES.index("blue")
PAIR = [(RED, BLUE), (BLUE, RED)]
DIRECTIONS = [(source, target) for source in range(4) for target in range(4) if source != target]


def direction_name(source, target):
    return f"{CLASSES[source]} → {CLASSES[target]}"


class Lean:
    """Sums up the signed values of maps."""

    def __init__(self):
        self.means, self.rises, self.levels = [], [], torch.zeros(511)

    def add(self, maps):
        """Take the maps of all the test subjects, in the same order each time."""
        self.means.append(maps.flatten(1).mean(1))
        self.rises.append(torch.stack([maps.clamp(min=0).sum(), maps.abs().sum()]))
        self.levels += maps.histc(511, -255.5 / 255, 255.5 / 255)

    def figures(self):
        # A subject's maps are not independent of one another, so the error is taken over subjects.
        means, (rise, change) = torch.stack(self.means).mean(0), torch.stack(self.rises).sum(0)
        return {
            "mean": float(means.mean()),
            "mean_error": float(means.std() / len(means) ** 0.5),
            "mode": (int(self.levels.argmax()) - 255) / 255,
            "rising_share": float(rise / change) if change else None,
        }


@torch.no_grad()
def score(scenes, ask, directions):
    """`ask(images, target)` returns an answer with maps, and with counterfactuals if the method draws them."""
    correlations, lean, rows = {}, Lean(), []
    for source, target in directions:
        images = scenes.test[:, source] / 255
        truth, answer = scenes.test[:, target] / 255 - images, ask(images, target)
        correlations[direction_name(source, target)] = float(ncc(answer.maps, truth).mean())
        lean.add(answer.maps)
        change = answer.maps.abs()
        row = {"off_object": (change * (truth == 0).all(1, keepdim=True)).sum() / change.sum().clamp(min=1e-30)}
        if hasattr(answer, "counterfactuals"):
            row["accuracy"] = (answer.predicted_before == source).float().mean()
            row["validity"] = answer.status.count(Status.FOUND) / len(answer)
            row["fragile"] = answer.status.count(Status.FRAGILE) / len(answer)
            row |= factors_read(scenes, answer.counterfactuals)
            row |= {f"real_{name}": right for name, right in factors_read(scenes, images + truth).items()}
        rows.append(row)
    means = {key: sum(float(row[key]) for row in rows) / len(rows) for key in rows[0]}
    return {"ncc": correlations, **means, **lean.figures()}


def factors_read(scenes, images):
    """Return how often the reader finds each of the scene's other factors in the picture."""
    read = torch.cat([scenes.factor_reader(part).argmax(1) for part in images.split(256)])
    return dict(zip(OTHER_FACTORS, (read == scenes.test_factors).float().mean(0)))


def unclipped_mean(maps, images, classes):
    """Return the mean of the generator's own maps to every other class, as the paper takes them.

    An answer is clipped to the range, which alone makes the maps of dark pictures lean positive.
    """
    total = []
    with maps.sitting(images) as sitting:
        editor = sitting.editor
        for part, own in zip(images.split(64), classes.split(64)):
            unit, own = editor.values.to_unit(part.to(editor.network.device)), own.to(editor.network.device)
            taps, is_own = editor.tapped(unit, sitting.context)[1], own[:, None] == editor.known
            for place, target in enumerate(torch.eye(len(editor.known)).to(unit)):
                edited = editor.edit(unit, taps, target.expand(len(unit), -1), is_own.float())
                total.append((edited - unit).flatten(1).mean(1)[~is_own[:, place]])
    return float(torch.cat(total).mean())
