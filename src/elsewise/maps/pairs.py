"""Scoring maps against the truth: pairs of images that show one subject in two classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError
from elsewise.core.progress import Progress
from elsewise.core.status import Status
from elsewise.files.cohorts import grid_of
from elsewise.files.columns import subject_key
from elsewise.files.further import own_context
from elsewise.files.partners import partner_rows
from elsewise.maps.asking import Sitting
from elsewise.maps.reference import labels_of
from elsewise.maps.scored import scored_voxels
from elsewise.maps.targets import Questions, one_hot
from elsewise.metrics.correlation import ncc
from elsewise.nets.inputs import Images

MOST_CHECKED = 256  # For whether the pairs are really of one subject.


@dataclass(frozen=True)
class Side:
    """One image of each pair, and its class."""

    sitting: Sitting
    rows: np.ndarray
    classes: Tensor
    labelled: bool

    @classmethod
    def of(cls, sitting: Sitting, rows: np.ndarray) -> Self:
        labels = labels_of(sitting, rows)
        return cls(sitting, rows, sitting.predicted(rows) if labels is None else labels, labels is not None)

    def read(self, pairs: np.ndarray) -> Tensor:
        return self.sitting.images.read(self.rows[pairs])


@dataclass(frozen=True)
class Pairs:
    """Subjects seen in two classes. The difference of a subject's two images is the true map."""

    first: Side
    second: Side

    @classmethod
    def of(cls, sitting: Sitting, partners: Images, sources: tuple[Any, Any]) -> Self:
        """Match `partners` to the sitting's images: by name if `sources` holds a folder, and else in order."""
        if len(partners) != len(sitting.images):
            raise InputError(
                f"There are {len(sitting.images):,} images and {len(partners):,} paired ones. "
                "Give for each image one of the same subject in another class."
            )
        rows, matched = np.arange(len(partners)), partner_rows(sitting.images, partners, sources, "paired ones")
        _check_subjects(sitting.images, partners, matched)
        context = own_context(sitting.context, partners) or sitting.context[np.argsort(matched)]
        other = replace(sitting, images=partners, context=context)
        pairs = cls(Side.of(sitting, rows), Side.of(other, matched))
        if not pairs.usable.any():
            raise InputError(
                f"In every pair both images have the same class, by {pairs.classes_from}. "
                "Pair each image with the same subject in another class, and check the labels."
            )
        return pairs

    @property
    def usable(self) -> Tensor:
        return self.first.classes != self.second.classes

    @property
    def classes_from(self) -> str:
        return " and ".join(
            dict.fromkeys("labels" if s.labelled else "the classifier" for s in (self.first, self.second))
        )

    def figures(self, progress: Progress) -> tuple[dict[str, Any], list[str]]:
        """Return the NCC in all and for each direction, and what a reader must be told about it."""
        with progress.task("Comparing with the pairs") as show:
            forth = self._scored(self.first, self.second, lambda done: show(done / 2, ""))
            back = self._scored(self.second, self.first, lambda done: show((1 + done) / 2, ""))
        scores, already = (torch.cat(parts) for parts in zip(forth, back))
        ends = torch.stack([self.first.classes, self.second.classes], 1)
        ends, scored = torch.cat([ends, ends.flip(1)]), ~scores.isnan()
        names, directions = self.first.sitting.explainer.classes, []
        for source, target in sorted(ends[scored].unique(dim=0).tolist(), key=sorted):
            here = scores[scored & (ends == torch.tensor([source, target])).all(1)]
            spread = {"ncc": float(here.mean()), "std": float(here.std()) if len(here) > 1 else None}
            directions.append({"from": names[source], "to": names[target], "images": len(here), **spread})
        remarks = {
            "{:,} pairs have one class on both sides, and have no NCC.": (~self.usable).sum(),
            "{:,} maps have no NCC, since their target was not fitted or the pair's images are the same.": (
                ~scored & self.usable.repeat(2)
            ).sum(),
            "{:,} maps are empty and score an NCC of 0, since the classifier gave their target already.": (
                already & scored
            ).sum(),
        }
        said = [remark.format(int(count)) for remark, count in remarks.items() if count]
        if apart := self._on_other_grids():
            said.append(apart)
        if self._look_unrelated():
            said.append("Paired images seem no more alike than unrelated ones. Check their order and alignment.")
        mean = float(scores[scored].mean()) if scored.any() else None
        return {"ncc": mean, "by_direction": directions, "pair_classes": self.classes_from}, said

    def _scored(self, start: Side, end: Side, show: Callable[[float], None]) -> tuple[Tensor, Tensor]:
        """Return each pair's NCC in one direction, or NaN, and whether its input had the target already."""
        sitting, fitted = start.sitting, start.sitting.explainer.fitted
        asked = np.flatnonzero(self.usable.numpy() & np.isin(end.classes, fitted.targets))
        scores, already = torch.full((len(start.rows),), torch.nan), torch.zeros(len(start.rows), dtype=torch.bool)
        done = 0
        for answer in sitting.answers(
            Questions(start.rows[asked], one_hot(end.classes[asked], fitted.anatomy.classes))
        ):
            pairs, done = asked[done : done + len(answer)], done + len(answer)
            before, after = start.read(pairs), end.read(pairs)
            inside = scored_voxels(sitting.images, before, after)
            scores[pairs] = ncc(sitting.images.layout.to_standard(answer.maps), after - before, inside)
            already[pairs] = torch.tensor([status == Status.ALREADY for status in answer.status])
            show(done / len(asked))
        return scores, already

    def _on_other_grids(self) -> str | None:
        """Name a pair that the user's loader left on two grids. It may have aligned them all the same."""
        images, partners = self.first.sitting.images, self.second.sitting.images
        for row, other in zip(self.first.rows.tolist(), self.second.rows.tolist()):
            own, theirs = grid_of(images, row), grid_of(partners, other)
            if own and theirs and (difference := theirs.difference_from(own)):
                return (
                    f"{partners.where(other)} is not on the grid of {images.where(row)}: {difference}. "
                    "Their difference is a true map only if they are registered voxel by voxel."
                )
        return None

    def _look_unrelated(self) -> bool:
        """Say whether images are no closer to their partners than to other subjects, beyond chance."""
        classes = self.second.classes[self.usable]
        pairs = np.flatnonzero(self.usable)[(classes == classes.mode().values).numpy()]
        pairs = np.random.default_rng(0).permutation(pairs)[:MOST_CHECKED]
        closer = torch.zeros(len(pairs))
        for part in self.first.sitting.images.chunks(np.arange(len(pairs))):
            images = self.first.read(pairs[part])
            own, other = ((self.second.read(pairs[p]) - images).flatten(1).square().mean(1) for p in (part, part - 1))
            closer[part] = other - own
        return len(pairs) >= 8 and bool(closer.mean() < 2 * closer.std() / len(pairs) ** 0.5)


def _check_subjects(images: Images, partners: Images, matched: np.ndarray) -> None:
    if images.subjects and partners.subjects:
        for row, other in enumerate(matched.tolist()):
            if subject_key(images.subjects[row]) != subject_key(partners.subjects[other]):
                raise InputError(
                    f"{images.where(row)} is paired with {partners.where(other)}, which is of another subject. "
                    "List both sets in the same order."
                )
