"""`Attribution`: how much did each pixel or voxel add to a class's score?"""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import CheckpointError

from elsewise.attribution import gradients, paths, perturbations
from elsewise.attribution.answer import AttributionAnswer
from elsewise.attribution.audit import Refusal
from elsewise.attribution.curves import Curves, trace_curves
from elsewise.attribution.grad_cam import grad_cam
from elsewise.attribution.question import Drawn, Question
from elsewise.attribution.scoring import Scorer
from elsewise.attribution.settings import Settings
from elsewise.core.errors import InputError, dimensions
from elsewise.core.limits import MOST_VALUES_PER_ANSWER
from elsewise.core.progress import Progress
from elsewise.files.further import read_context
from elsewise.files.images import PictureFormat, open_images
from elsewise.files.mask_scans import laid_on
from elsewise.nets.classifier import Classifier, as_classifier
from elsewise.nets.context import Context
from elsewise.nets.freezing import private_state
from elsewise.nets.inputs import Images, Layout, as_tensor
from elsewise.nets.network import FULL_PRECISION, running
from elsewise.nets.rows import joined
from elsewise.nets.targets import read_classes

_DRAW: dict[str, Callable[[Question, Settings], Drawn]] = {
    "lrp": gradients.lrp,
    "integrated_gradients": paths.integrated_gradients,
    "deeplift": paths.deeplift,
    "guided_backprop": gradients.guided_backprop,
    "saliency": gradients.saliency,
    "smoothgrad": gradients.smoothgrad,
    "grad_cam": grad_cam,
    "occlusion": perturbations.occlusion,
    "lime": perturbations.lime,
    "shap": perturbations.shap,
}
# A quicker memory order changes the last digits. That can tip a ReLU, and move a lone gradient by a percent.
_ONE_GRADIENT = ("lrp", "guided_backprop", "saliency")


class Attribution:
    """Gives each value of an image its part in a class's logit.

    Args:
        net: A `torch.nn.Module` or a `Classifier`. It is never changed.
        method: `lrp`, `integrated_gradients`, `deeplift`, `guided_backprop`, `saliency`, `smoothgrad`, `grad_cam`,
            `occlusion`, `lime` or `shap`.
        seed: For `smoothgrad`, `lime` and `shap`, and for ties in the curves.
        steps: Makes `integrated_gradients` use captum's rule with this many points.
        samples: How many versions of each image `smoothgrad`, `lime` and `shap` try.
        noise: The deviation of `smoothgrad`'s noise, as a share of each image's range.
        signed: Keeps the negative values of `saliency`, `smoothgrad` and `grad_cam`.
        layer: The name of the module whose output `grad_cam` weighs.
        window: The side, or sides, of what `occlusion` hides.
        stride: How far that window moves.
        regions: For `lime` and `shap`, the cells along each axis, or an array or NIfTI file with each pixel's region.
        device: Where to compute. The default is a GPU if there is one.
    """

    def __init__(
        self,
        net: nn.Module | Classifier,
        method: str = "integrated_gradients",
        *,
        seed: int = 0,
        steps: int | None = None,
        samples: int | None = None,
        noise: float | None = None,
        signed: bool | None = None,
        layer: str | None = None,
        window: int | Sequence[int] | None = None,
        stride: int | Sequence[int] | None = None,
        regions: Any = None,
        device: str | torch.device | None = None,
    ) -> None:
        self.classifier, self.method = as_classifier(net), method
        self.settings = Settings(seed, steps, samples, noise, signed, layer, window, stride, regions)
        self.settings.check([method])
        self._wanted_device = device
        self._examined: tuple[object, Scorer] | None = None

    def explain(
        self,
        images: Any,
        target: Any = None,
        *,
        baseline: Any = 0.0,
        context: Any = None,
        size: int | tuple[int, int] | None = None,
        channels: int | None = None,
        progress: bool = True,
    ) -> AttributionAnswer:
        """Return a map for each image, shaped like it.

        Args:
            images: A tensor, an array, a Dataset, or the path of a folder, a manifest or an array file.
            target: A class by number or name, or one for each image. The default is the predicted class.
            baseline: What stands for "absent": a number, one image or NIfTI file, or one for each image.
            context: The network's further inputs, one row for each image; or the names of a manifest's columns.
            size: The side, or the height and width, to which picture files are resized.
            channels: Whether picture files are read as grey (1) or colour (3), if the network takes both.
            progress: Whether to show progress on stderr.
        """
        with private_state():
            source = open_images(images, self.classifier, PictureFormat.of(size, channels))
            if len(source) * math.prod(source.layout.shape) > MOST_VALUES_PER_ANSWER:
                raise InputError(
                    f"{len(source):,} maps of this size are past the limit of {MOST_VALUES_PER_ANSWER:,} values in "
                    "one answer. Explain fewer at a time, or use the command line, which streams."
                )
            further = read_context(context, source)
            scorer = self._scorer(source, further)
            parts = self._answers(scorer, source, further, target, baseline)
            shown = Progress(progress).following("Explaining", parts, len(source))
            with running(self.classifier, scorer.network.device), shown as followed:
                answer = joined(list(followed))
            doubts = Counter(filter(None, answer.doubts))
        for doubt, count in doubts.items():
            warnings.warn(f"For {count} of {len(answer)} images, the {self.method} map {doubt}.", stacklevel=2)
        return answer

    def stream(self, source: Images, target: Any, baseline: Any, context: Any = None) -> Iterator[AttributionAnswer]:
        """Yield the answer in parts that take little memory. Between parts, the network is as the user left it."""
        further = read_context(context, source)
        with private_state():
            scorer = self._scorer(source, further)
        parts = self._answers(scorer, source, further, target, baseline)
        while True:
            with private_state(), running(self.classifier, scorer.network.device):
                part = next(parts, None)
            if part is None:
                return
            yield part

    def curves(self, answer: AttributionAnswer, steps: int, at_random: bool) -> Curves:
        """Do the work of `answer.curves()`."""
        if not (isinstance(steps, int) and steps >= 1 and len(answer)):
            raise InputError(f"Curves cannot have {steps!r} steps for {len(answer)} images. Give at least one of each.")
        network, layout, parts = answer.scorer.network, Layout(tuple(answer.inputs.shape[1:])), []
        with private_state(), running(self.classifier, network.device):
            for start in range(0, len(answer), network.batch_size):
                part = answer[start : start + network.batch_size]
                question = _question(answer.scorer, part.inputs, part.baselines, part.target, part.context)
                maps = layout.to_standard(torch.zeros_like(part.maps) if at_random else part.maps)
                parts.append(trace_curves(question, maps.to(network.device), steps, self.settings.seed))
            curves = joined(parts)
            tolerance = max(1e-3, 8 * torch.finfo(network.runner.dtype).eps)
            if not torch.allclose(curves.deletion[:, 0], answer.probability, 0, tolerance):
                raise InputError("The network has changed since it gave this answer. Explain the images again.")
        return curves

    def _scorer(self, source: Images, context: Context) -> Scorer:
        """Examine the network once for each kind of input, and again if its layers have been replaced or moved."""
        net = self.classifier.net
        weight = next(((weight.dtype, weight.device) for weight in net.parameters()), None)
        kind = (source.layout, source.dtype, context.shapes, list(net.modules()), weight)
        if self._examined is None or self._examined[0] != kind:
            reorders = self.method not in _ONE_GRADIENT
            self._examined = kind, Scorer.of(self.classifier, source, context, self._wanted_device, reorders)
        return self._examined[1]

    def _drawn(self, question: Question, settings: Settings) -> Drawn:
        try:
            return _DRAW[self.method](question, settings)
        except RuntimeError as error:
            if isinstance(error, CheckpointError) or "use_reentrant" in str(error):
                raise Refusal(
                    f"The network uses torch.utils.checkpoint, which {self.method} cannot follow. Turn gradient "
                    "checkpointing off, or choose a method that needs no gradient, such as occlusion."
                ) from error
            if question.scorer.pace == FULL_PRECISION:
                raise
        # A custom gradient may count on the usual memory order, which the forward pass did not show.
        question.scorer = replace(question.scorer, pace=FULL_PRECISION)
        return _DRAW[self.method](question, settings)

    def _answers(
        self, scorer: Scorer, source: Images, context: Context, target: Any, baseline: Any
    ) -> Iterator[AttributionAnswer]:
        network, reading = scorer.network, scorer.network.reading
        asked = None if target is None else torch.tensor(read_classes(target, len(source), network.anatomy.classes))
        if (volume := laid_on(source, baseline)) is not baseline:
            baseline = source.layout.to_given(volume.expand(1, *source.layout.shape))
        baselines = _baselines(baseline, source)
        settings = replace(self.settings, regions=laid_on(source, self.settings.regions))
        for rows in source.chunks(size=network.batch_size):
            given, span = source.fetch(rows), slice(int(rows[0]), int(rows[-1]) + 1)
            if not given.float().sum().isfinite():
                source.read_checked(rows)
            chosen = torch.zeros(len(rows), dtype=torch.long) if asked is None else asked.expand(len(source))[span]
            question = _question(scorer, given, baselines[span], chosen, context[span])
            if asked is None:
                question = replace(question, target=reading.logits(question.run(question.images)[1]).argmax(1))
            drawn = self._drawn(question, settings)
            score, outputs = question.own
            reading.check(outputs)
            yield AttributionAnswer(
                inputs=given,
                maps=source.layout.to_given(drawn.maps.detach().to("cpu", question.images.dtype)).contiguous(),
                baselines=baselines[span],
                names=[source.name(row) for row in rows.tolist()],
                target=question.target.cpu().clone(),
                predicted=reading.logits(outputs).argmax(1).cpu(),
                probability=reading.probabilities(outputs).gather(1, question.target[:, None])[:, 0].cpu(),
                score=score.cpu(),
                change=None if drawn.start is None else (score - drawn.start).cpu(),
                settings=drawn.settings,
                context=question.context,
                explainer=self,
                scorer=scorer,
                affines=source.affines(rows),
                files=source.files(rows),
            )


def _question(scorer: Scorer, images: Tensor, baselines: Tensor, target: Tensor, context: Context) -> Question:
    network, layout = scorer.network, Layout(tuple(images.shape[1:]))
    images, baselines = (
        layout.to_standard(part).to(network.device, network.exact_dtype) for part in (images, baselines)
    )
    return Question(scorer, images, baselines, target.to(network.device), context)


def _baselines(baseline: Any, source: Images) -> Tensor:
    """Return a baseline for each image, laid out as the images are."""
    values, shape = as_tensor(baseline), (len(source), *source.layout.given)
    # Fewer axes would be matched from the right, and one value for each channel would pass for a row of pixels.
    fits = values.numel() == 1 or values.ndim in (len(shape) - 1, len(shape))
    if not (fits and values.ndim <= len(shape) and all(a in (1, b) for a, b in zip(values.shape[::-1], shape[::-1]))):
        raise InputError(
            f"The baseline is shaped {dimensions(values.shape)}. Give a number, one image of "
            f"{dimensions(shape[1:])}, or one for each of the {len(source)} images."
        )
    if values.is_complex() or not values.isfinite().all():
        raise InputError("The baseline holds NaN, infinite or complex values. Give finite, real ones.")
    return values.to(torch.float64 if source.dtype == torch.float64 else torch.float32, copy=True).expand(shape)
