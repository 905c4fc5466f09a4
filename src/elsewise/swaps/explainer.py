"""`FeatureSwap`: which regions of that image would flip this one?"""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from elsewise.core.errors import InputError, dimensions
from elsewise.core.limits import MOST_SWAP_PAIRS, MOST_VALUES_PER_ANSWER
from elsewise.core.progress import Progress
from elsewise.files.further import read_context
from elsewise.files.images import PictureFormat, open_images
from elsewise.nets.classifier import Classifier, as_classifier
from elsewise.nets.context import Context
from elsewise.nets.freezing import private_state
from elsewise.nets.inputs import Images
from elsewise.nets.network import running
from elsewise.nets.rows import joined
from elsewise.nets.tape import unfused
from elsewise.nets.targets import read_classes
from elsewise.swaps.answer import Setup, SwapAnswer
from elsewise.swaps.asking import Asker, Question
from elsewise.swaps.distractors import read_distractors
from elsewise.swaps.halves import Halves, Misread, read
from elsewise.swaps.matching import Matcher
from elsewise.swaps.settings import SECONDS, Settings

MISALIGNED = (
    "The network crops, pads or turns the image before its first convolution, so the boxes and composites lie in the "
    "wrong place. Do that to the images beforehand, or in load=."
)
_ROWS_IN_A_PART = 16  # At the most, for a network that takes one image at a time.


class FeatureSwap:
    """Copies cells of a distractor's features into an image's, until the network decides for the distractor's class.

    Args:
        net: A `torch.nn.Module` or a `Classifier`. It is never changed.
        search: `greedy` is the published search. `fewest` finds the smallest number of edits, for a linear head.
        match: Swaps like parts for like, at the cost of at most one more edit. The name or folder of a self-supervised
            transformer, such as `facebook/dinov2-small`; or a function from a batch to a grid of features.
        max_edits: The most edits for one image. The default is all its cells.
        seconds: The time limit of one image's search.
        exhaustive: Tries every edit at each step, even where that takes minutes.
        device: Where to compute. The default is a GPU if there is one.
    """

    def __init__(
        self,
        net: nn.Module | Classifier,
        search: str = "greedy",
        *,
        match: str | Callable[[Tensor], Tensor] | None = None,
        max_edits: int | None = None,
        seconds: float = SECONDS,
        exhaustive: bool = False,
        device: str | torch.device | None = None,
    ) -> None:
        self.classifier = as_classifier(net)
        self.settings = Settings(search, match, max_edits, seconds, exhaustive)
        with private_state():
            self._matcher = None if match is None else Matcher(match)
        self._wanted_device = device
        self._halves: Halves | None = None

    def explain(
        self,
        images: Any,
        distractors: Any,
        target: Any = None,
        *,
        choose: int | None = None,
        context: Any = None,
        size: int | tuple[int, int] | None = None,
        channels: int | None = None,
        progress: bool = True,
    ) -> SwapAnswer:
        """Return the edits that flip each image.

        Args:
            images: A tensor, an array, a Dataset, or the path of a folder, a manifest or an array file.
            distractors: The same, with one for each image or one for all; several for each, as a list of batches or
                with one more axis; or a pool to choose from, which is a folder or anything given with `choose`.
            target: A class by number or name, or one for each image. The default is the distractors' class.
            choose: How many distractors to choose from the pool for each image. The default for a folder is 20.
            context: The network's further inputs, one row for each image; or the names of a manifest's columns.
            size: The side, or the height and width, to which picture files are resized.
            channels: Whether picture files are read as grey (1) or colour (3), if the network takes both.
            progress: Whether to show progress on stderr.
        """
        format = PictureFormat.of(size, channels)
        with private_state():
            source = open_images(images, self.classifier, format)
        if len(source) * math.prod(source.layout.shape) > MOST_VALUES_PER_ANSWER:
            raise InputError(
                f"{len(source):,} images of this size are past the limit of {MOST_VALUES_PER_ANSWER:,} values in "
                "one answer. Explain fewer at a time, or use the command line, which streams."
            )
        return joined(list(self.stream(source, distractors, target, choose, context, format, progress)))

    def stream(
        self,
        source: Images,
        distractors: Any,
        target: Any,
        choose: int | None,
        context: Any,
        format: PictureFormat,
        progress: bool = True,
    ) -> Iterator[SwapAnswer]:
        """Yield the answer in parts that take little memory. Between parts, the network is as the user left it."""
        with private_state():
            further, channels = read_context(context, source), source.layout.shape[0]
            usual = PictureFormat(None, channels if channels in (1, 3) else None)
            opened = partial(open_images, classifier=self.classifier, asked=format, usual=usual)
            offers = read_distractors(distractors, source, further, choose, opened)
            asker = Asker(halves := self._split(source, further), offers, self.settings, self._matcher)
        classes, faults = halves.network.anatomy.classes, list[str]()
        asked = [None] if target is None else read_classes(target, len(source), classes)
        targets = asked * (len(source) // len(asked))
        with Progress(progress).task("Swapping") as show:
            size = max(halves.split.at_once, min(_ROWS_IN_A_PART, halves.network.batch_size))
            for rows in source.chunks(size=size):
                with private_state(), running(self.classifier, halves.network.device), unfused():
                    try:
                        part = self._part(asker, source, further, rows, targets, faults)
                    except Misread as error:
                        raise InputError(str(error)) from None
                show((rows[-1] + 1) / len(source), "")
                yield part
        if faults:
            warnings.warn(f"{len(faults):,} of {len(source):,} images were not searched. {faults[0]}", stacklevel=3)

    def _split(self, source: Images, context: Context) -> Halves:
        """Return the network in halves, and refuse at once what would fail for every image."""
        if self._halves is None or not self._halves.still_hold(self.classifier, source, context):
            self._halves = None  # Its memory is free for the next.
            halves = Halves(self.classifier, source, context, self._wanted_device)
            if self._matcher:
                self._matcher.patches(halves.probe, halves.network.device)
            self._halves = halves
        halves, split = self._halves, self._halves.split
        if split.cells**2 > MOST_SWAP_PAIRS:
            raise InputError(
                f"The network's last grid is {dimensions(split.tap.grid)}, which is past the limit of "
                f"{math.isqrt(MOST_SWAP_PAIRS):,} cells. Give smaller images, or a network that pools further."
            )
        if self.settings.search == "fewest" and (halves.head is None or halves.head.linear is None):
            raise InputError(
                f"The fewest edits can be found only for a linear head, and what follows {split.tap.module} is not "
                "linear. Use the greedy search."
            )
        if not split.aligned:
            warnings.warn(MISALIGNED, stacklevel=4)
        return halves

    def _part(
        self, asker: Asker, source: Images, context: Context, numbers: np.ndarray, targets: list[Any], faults: list[str]
    ) -> SwapAnswer:
        inputs = torch.zeros(len(numbers), *source.layout.given, dtype=source.dtype)
        affines = None if source.affine(0) is None else torch.eye(4, dtype=torch.float64).repeat(len(numbers), 1, 1)

        def asked(places: np.ndarray) -> list[Question]:
            rows, given = numbers[places], inputs[places[0] : places[-1] + 1]
            wanted = [(number, targets[number]) for number in rows.tolist()]
            try:
                given.copy_(source.fetch(rows))
                if affines is not None:
                    affines[places] = cast(Tensor, source.affines(rows))
                images = read(source, rows, given)
            except InputError as error:
                if len(places) > 1:
                    return [question for half in np.array_split(places, 2) for question in asked(half)]
                (question := Question(*wanted[0])).fail(error)
                return [question]
            return asker.ask(wanted, images, context[rows])

        runs = source.chunks(np.arange(len(numbers)), asker.halves.split.at_once)
        questions, composites = [question for places in runs for question in asked(places)], inputs.clone()
        for composite, question in zip(composites, questions):
            if question.composite is not None:
                composite.copy_(source.layout.to_given(question.composite[None])[0])
        rows = [question.row for question in questions]
        faults += [str(question.row.notes) for question in questions if question.failed]
        columns: dict[str, Any] = {name: [getattr(row, name) for row in rows] for name in vars(rows[0])}
        columns |= {name: torch.tensor(each) for name, each in columns.items() if isinstance(each[0], int | float)}
        columns |= {"affines": affines, "files": source.files(numbers), "setup": self._setup(asker.halves)}
        return SwapAnswer(inputs, composites, [source.name(number) for number in numbers.tolist()], **columns)

    def _setup(self, halves: Halves) -> Setup:
        split, anatomy = halves.split, halves.network.anatomy
        head = halves.head.kind if halves.head else "unrecorded"
        match = self._matcher.name if self._matcher else None
        return Setup(
            anatomy.names, str(anatomy.reading), split.tap.module, split.tap.grid, head, self.settings.search, match,
            split.bypassed, split.aligned,
        )  # fmt: skip
