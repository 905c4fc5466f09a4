"""`CounterfactualMaps`: fit once, then ask what any image would look like as any class."""

import copy
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from elsewise.core.errors import InputError
from elsewise.core.limits import MOST_VALUES_PER_ANSWER
from elsewise.core.progress import Progress
from elsewise.core.seeds import checked_seed
from elsewise.files.cohorts import Cohort
from elsewise.files.further import read_context
from elsewise.files.images import FileImages, PictureFormat, open_images
from elsewise.files.masks import Masks
from elsewise.files.spool import spooled
from elsewise.maps import fitting
from elsewise.maps.answer import MapAnswer
from elsewise.maps.asking import Sitting
from elsewise.maps.budget import DEFAULT_MINUTES, Budget
from elsewise.maps.checkpoints import Checkpoints
from elsewise.maps.editing import Editor
from elsewise.maps.fitted import Fitted, load_fitted, save_fitted
from elsewise.maps.orders import Order
from elsewise.maps.recipes import Recipe, find_recipe
from elsewise.maps.refitting import refit
from elsewise.maps.stages import path_questions
from elsewise.maps.targets import Questions, read_targets
from elsewise.nets.classifier import Classifier, as_classifier
from elsewise.nets.examination import examined
from elsewise.nets.freezing import private_state
from elsewise.nets.inputs import Images
from elsewise.nets.network import Network, running
from elsewise.nets.rows import joined
from elsewise.nets.survey import warn_of_strays
from elsewise.nets.team import joined_team

Size = int | tuple[int, int]
PathLike = str | os.PathLike[str]


class CounterfactualMaps:
    """Learns to draw, for a frozen classifier, the change that turns an image into another class.

    Args:
        net: A `torch.nn.Module` or a `Classifier`. It is never changed.
        recipe: `fast`, `paper`, `paper-shapes`, `paper-adni`, or a `Recipe`.
        device: Where to compute. The default is a GPU if there is one.
    """

    def __init__(
        self, net: nn.Module | Classifier, recipe: str | Recipe = "fast", device: str | torch.device | None = None
    ) -> None:
        self.classifier, self.recipe = as_classifier(net), find_recipe(recipe)
        self._wanted_device = device
        self._device: torch.device | None = None
        self._fitted: Fitted | None = None
        self._checkpoints = Checkpoints()
        self.leads = True  # False in all but the first of the processes that shared the last fit.

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise InputError("These maps have not been fitted. Call fit(images) first.")
        return self._fitted

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of all the classifier's classes."""
        return self.fitted.anatomy.names

    @property
    def targets(self) -> tuple[int, ...]:
        """The classes that maps can lead to."""
        return self.fitted.targets

    def fit(
        self,
        images: Any,
        *,
        minutes: float | None = None,
        steps: int | None = None,
        seed: int = 0,
        targets: Sequence[int | str] | None = None,
        context: Any = None,
        size: Size | None = None,
        channels: int | None = None,
        checkpoint: PathLike | None = None,
        progress: bool = True,
        together: bool = True,
    ) -> Self:
        """Fit on images as the classifier takes them. No labels are needed.

        Args:
            images: A tensor, an array, a Dataset, or the path of a folder, a manifest or an array file.
            minutes: The time to fill; five by default. The paper's recipes run their epochs instead.
            steps: In place of `minutes`, a number of steps. With a seed, it repeats exactly.
            targets: The classes to fit maps towards. The default is all that the images hold.
            context: The network's further inputs, one row for each image; or the names of a manifest's columns.
            size: The side, or the height and width, to which picture files are resized.
            channels: Whether picture files are read as grey (1) or colour (3), if the network takes both.
            checkpoint: A file to keep checkpoints in, and to resume from if it exists.
            together: Under torchrun or in a process group, whether all processes share this one fit.
        """
        seed = checked_seed(seed)
        if minutes is None and steps is None and self.recipe.epochs is None:
            minutes = DEFAULT_MINUTES
        targets = [targets] if isinstance(targets, str | int | np.integer) else targets
        if targets is not None and not len(targets):
            raise InputError("No targets were named. Name at least one class, or leave targets out to fit them all.")
        path = None if checkpoint is None else Path(checkpoint).expanduser()
        order = Order(self.recipe, Budget(minutes, steps), seed, targets, path)
        with joined_team(self._wanted_device, together) as team, private_state(order.seed):
            order, self.leads = replace(order, team=team), team.leads
            device, progress = team.device if team.size > 1 else self._wanted_device, progress and team.leads
            source = open_images(images, self.classifier, PictureFormat.of(size, channels))
            further = read_context(context, source)
            with examined(self.classifier, source, further, device) as network:
                self._fitted = fitting.fit(network, source, further, order, self._checkpoints, Progress(progress))
        own_loader = isinstance(source, FileImages) and self.classifier.load is not None
        self._fitted = replace(self.fitted, cohort=Cohort.of(source, own_loader))
        self._device, self._checkpoints = network.device, Checkpoints()
        return self

    def explain(
        self,
        images: Any,
        target: Any,
        *,
        within: Any = None,
        context: Any = None,
        size: Size | None = None,
        progress: bool = True,
    ) -> MapAnswer:
        """Return a counterfactual for each image, checked on the classifier.

        `target` is a class by number or name, one for each image, a mixture (a dict of shares, or an array
        shaped (N, K)), or `"all"`, which gives each image a row for every class in `targets`.
        `within` confines the change to a mask: one for all images, or one for each.
        """
        with self.sitting(images, context, size, within) as sitting:
            return self._gathered(sitting, self.questions(target, len(sitting.images)), progress)

    def decisive(self, answer: MapAnswer, *, within: Any = None) -> MapAnswer:
        """Return only the part of each map that the classifier needs, checked like any counterfactual.

        `within` looks for that part inside a mask: one for all rows, or one for each.
        """
        if not isinstance(answer, MapAnswer) or not len(answer):
            raise InputError("The decisive part is taken from an answer with at least one row. Call explain() first.")
        if answer.explainer.fitted.fingerprint != self.fitted.fingerprint:
            raise InputError("This answer is about another classifier. Call decisive() on the maps that gave it.")
        if answer.whole is not None and within is None:
            return answer
        answer, inputs = answer.whole or answer, answer.images
        with private_state(), self.editing() as editor:
            sitting = Sitting(self, editor, inputs, answer.context, self._masks(within, inputs))
            parts = inputs.chunks(size=editor.network.batch_size)
            return joined([sitting.decisive(answer[rows], rows) for rows in parts])

    def interpolate(
        self,
        images: Any,
        target: Any,
        *,
        start: Any = None,
        through: Sequence[Any] = (),
        steps: int = 7,
        within: Any = None,
        context: Any = None,
        size: Size | None = None,
        progress: bool = True,
    ) -> MapAnswer:
        """Slide each image to `target` in `steps` rows, from its own class or from the class `start`.

        `through` names classes to pass on the way, such as a stage of a disease. Each adds `steps - 1` rows.
        """
        if steps < 2:
            raise InputError(f"A slide cannot have {steps} steps. Give at least two.")
        stops = list(through) if isinstance(through, list | tuple) else [through]
        with self.sitting(images, context, size, within) as sitting:
            return self._gathered(sitting, path_questions(sitting, start, stops, target, steps), progress)

    def refits(
        self, images: Any, count: int = 20, *, context: Any = None, seed: int = 0, progress: bool = True
    ) -> list[Self]:
        """Return explainers fitted again on resamples of the subjects in `images`, which are those of the fit.

        Each takes a second or two where the fit measured aligned scans, and as long as the fit where it trained.
        """
        seed = checked_seed(seed)
        if count < 1:
            raise InputError(f"There cannot be {count} refits. Ask for at least one.")
        with self.sitting(images, context) as sitting:
            cohort = self._same_cohort(sitting.images)
            network, shown = sitting.editor.network, Progress(progress)
            fits = refit(self.fitted, network, sitting.images, sitting.context, count, seed, shown)
        refits = [copy.copy(self) for _ in fits]
        for explainer, fitted in zip(refits, fits):
            explainer._fitted = replace(fitted, cohort=cohort)
        return refits

    def _same_cohort(self, images: Images) -> Cohort:
        """Files may have moved since the fit, so only their number and their subjects are compared."""
        count, then = self.fitted.record["survey"]["images"], self.fitted.cohort
        now = Cohort.of(images, then.own_loader)
        cure = "Give the images of the fit (--fitted-on takes what `maps fit` was given)."
        if len(images) != count:
            raise InputError(f"These {len(images):,} images are not the {count:,} that were fitted on. {cure}")
        if then.subjects and now.subjects != then.subjects:
            raise InputError(f"These images do not name the subjects that were fitted on. {cure}")
        return now

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a folder that `elsewise.load` opens. `overwrite` replaces an earlier one, and nothing else.

        Of the processes that shared a fit, only the one that `leads` writes.
        """
        if self.leads:
            save_fitted(self.fitted, Path(folder).expanduser(), overwrite)

    def questions(self, target: Any, count: int) -> Questions:
        """Return what `target` asks of `count` images, for `sitting`."""
        return read_targets(target, count, self.fitted.anatomy.classes, self.targets)

    def opened(self, images: Any, size: Size | None = None) -> Images:
        """Return images read as those of the fit were, once each has proved sound."""
        source = self.fitted.opened(images, self.classifier, size, "These maps")
        source = spooled(source)
        values, (lows, highs) = self.fitted.values, source.extremes()
        values.check_scale(lows, highs)
        warn_of_strays(source, np.arange(len(source)), highs - lows, max(values.high) - min(values.low), "the fit")
        return source

    def _masks(
        self, within: Any, images: Images, origin: Any = None, size: Size | None = None, inverted: bool = False
    ) -> Masks | None:
        """Return the masks in `within`. Pictures are resized as those of the images are."""
        if within is None or isinstance(within, Masks):
            return within
        resized = PictureFormat.of(size, None).size or (self.fitted.pictures or PictureFormat()).size
        return Masks.of(within, images, origin, resized, inverted)

    @contextmanager
    def sitting(
        self, images: Any, context: Any = None, size: Size | None = None, within: Any = None, inverted: bool = False
    ) -> Iterator[Sitting]:
        """Check the images and freeze the classifier, for a caller that takes its answers in parts."""
        fitted = self.fitted
        with private_state():
            source = self.opened(images, size)
            further = read_context(context, source, fitted.blank_context.columns)
            fitted.anatomy.check_context(further)
            masks = self._masks(within, source, images, size, inverted)
            with self.editing() as editor:
                yield Sitting(self, editor, source, further, masks)

    @contextmanager
    def editing(self) -> Iterator[Editor]:
        """Freeze the classifier. The caller holds `private_state`."""
        fitted, device = self.fitted, self._device
        assert device is not None
        with running(self.classifier, device):
            network, known = Network(self.classifier, fitted.anatomy, device), torch.tensor(fitted.known, device=device)
            yield Editor(network, fitted.generator.to(device), fitted.recipe, fitted.values, known, fitted.harmless)

    def _gathered(self, sitting: Sitting, questions: Questions, progress: bool) -> MapAnswer:
        if len(questions) * math.prod(self.fitted.anatomy.shape) > MOST_VALUES_PER_ANSWER:
            raise InputError(
                f"{len(questions):,} counterfactuals of this size are past the limit of {MOST_VALUES_PER_ANSWER:,} "
                "values in one answer. Explain fewer at a time, or use the command line, which streams."
            )
        with Progress(progress).following("Explaining", sitting.answers(questions), len(questions)) as parts:
            return joined(list(parts))


def load(
    folder: PathLike, net: nn.Module | Classifier, *, device: str | torch.device | None = None
) -> CounterfactualMaps:
    """Open saved maps with the classifier that they were fitted to."""
    with private_state():
        fitted = load_fitted(Path(folder).expanduser())
        maps = CounterfactualMaps(net, fitted.recipe, device)
        maps._fitted, maps._device = fitted.adopted(maps.classifier, device, str(folder))
    return maps
