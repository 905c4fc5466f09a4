"""Getting to know a classifier by running it on a few images."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from elsewise.core.classes import Classes
from elsewise.core.errors import InputError, brief, dimensions
from elsewise.core.scores import kind_of
from elsewise.nets.classifier import Classifier
from elsewise.nets.context import Context
from elsewise.nets.devices import choose_device
from elsewise.nets.discovery import find_taps
from elsewise.nets.inputs import Images, Layout
from elsewise.nets.network import Anatomy, Network, Runner, home_of, running
from elsewise.nets.outputs import Reading, choose_reading


def working_device(
    classifier: Classifier, wanted: str | torch.device | None, trial: Callable[[torch.device], object]
) -> torch.device:
    """Return the best device on which `trial` runs. Some networks make CPU tensors as they go."""
    home = home_of(classifier)
    device = choose_device(wanted, home)
    if wanted is None and device != home:
        try:
            with running(classifier, device):
                trial(device)
        except (RuntimeError, TypeError, InputError) as error:
            with running(classifier, home):
                trial(home)  # If it fails here too, the GPU was not the cause.
            warnings.warn(f"The network fails on the GPU ({brief(error)}), so the CPU is used.", stacklevel=2)
            return home
    return device


@contextmanager
def examined(
    classifier: Classifier, images: Images, context: Context, wanted: str | torch.device | None = None
) -> Iterator[Network]:
    """Freeze the classifier, and find how it takes its images, what it returns and where its features are."""
    rows = np.array([0, len(images) - 1])
    batch = images.read_checked(rows)
    accepting = partial(_accepting_runner, classifier, images, batch, context[rows])
    device = working_device(classifier, wanted, accepting)
    with running(classifier, device):
        yield Network(classifier, _anatomy(accepting(device)[0], images, rows, batch, context), device)


def glanced(
    classifier: Classifier, images: Images, batch: Tensor, context: Context, wanted: str | torch.device | None
) -> tuple[Network, Tensor]:
    """Find in one pass how the classifier takes images and what it returns; and return the scores of `batch`.

    `batch` stands for the first and the last image. Taps and a batch of one are not looked into.
    """
    rows = np.array([0, len(images) - 1])
    accepting = partial(_accepting_runner, classifier, images, batch, context[rows])
    device = working_device(classifier, wanted, accepting)
    with running(classifier, device):
        runner, scores = accepting(device)
        _refuse_ambiguous_integers(runner, images, rows, context[rows])
        reading = _read_outputs(runner, scores, batch, context[rows])
    anatomy = Anatomy(runner.layout, reading, (), *names_of(classifier, reading), context.shapes, False)
    return Network(classifier, anatomy, device), scores.detach()


def _anatomy(runner: Runner, images: Images, rows: np.ndarray, batch: Tensor, context: Context) -> Anatomy:
    classifier, further = runner.classifier, context[rows]
    _refuse_ambiguous_integers(runner, images, rows, further)
    if not torch.allclose(runner.scores(batch, further), runner.scores(batch, further), 1e-3, 1e-4, equal_nan=True):
        raise InputError(
            "The network gives other scores each time, even in evaluation mode. Make its randomness depend on "
            "self.training, as in F.dropout(x, training=self.training)."
        )
    reading = _read_outputs(runner, _traced_scores(runner, batch, further), batch, further)
    same_context = context[rows[[0, 0]]]
    taps = find_taps(classifier.net, lambda probe: runner.scores(probe, same_context), batch[0], classifier.layers)
    pairs = needs_pairs(runner, batch, further)
    return Anatomy(runner.layout, reading, taps, *names_of(classifier, reading), context.shapes, pairs)


def needs_pairs(runner: Runner, batch: Tensor, context: Context) -> bool:
    """Say whether the network fails on a batch of one."""
    try:
        runner.scores(batch[:1], context[:1])
    except Exception:
        return True
    return False


def accepts(classifier: Classifier, batch: Tensor) -> bool:
    """Say whether the network runs on a batch. If it runs on none, examining it will say why."""
    device = home_of(classifier)
    try:
        with running(classifier, device):
            Runner(classifier, Layout(tuple(batch.shape[1:])), device).scores(batch, Context())
    except Exception:
        return False
    return True


def volume_channels(classifier: Classifier) -> int | None:
    """Return the channels that the network's first 3D convolution takes, if it has one."""
    return next((module.in_channels for module in classifier.net.modules() if isinstance(module, nn.Conv3d)), None)


def names_of(classifier: Classifier, reading: Reading) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the names of the classes, and of a multi-label network's labels."""
    given = classifier.output_names
    if reading.outputs == 1 and given and len(given) == 2:
        return tuple(given), ()
    names = tuple(_names(classifier, reading.outputs))
    return (names, ()) if reading.label is None else (("absent", "present"), names)


def label_of(classifier: Classifier, outputs: int) -> int | None:
    """Return the number of the output that the user chose, if any."""
    if classifier.label is None:
        return None
    return 0 if (outputs, classifier.label) == (1, 0) else Classes(_names(classifier, outputs)).find(classifier.label)


def _names(classifier: Classifier, outputs: int) -> list[str]:
    names = classifier.output_names
    if classifier.classes is not None and names is not None and len(names) != outputs:
        raise InputError(f"{len(names)} class names were given for {outputs} outputs. Give one for each, in order.")
    return names if names and len(names) == outputs else [str(number) for number in range(outputs)]


def _accepting_runner(
    classifier: Classifier, images: Images, batch: Tensor, context: Context, device: torch.device
) -> tuple[Runner, Tensor]:
    failures: list[Exception] = []
    layouts, (channels, *size) = [images.layout, Layout(images.layout.shape)], images.layout.shape
    if images.paths and channels == 1 and len(size) == 3 and volume_channels(classifier):
        layouts.insert(1, Layout(tuple(size), bare_volume=True))  # The channel axis of a scan is our own addition.
    for layout in dict.fromkeys(layouts):
        runner = Runner(classifier, layout, device)
        try:
            scores = _traced_scores(runner, batch, context)
        except Exception as error:
            failures.append(error)
        else:
            _refuse_misread_columns(runner, batch, context, scores)
            return runner, scores
    if isinstance(failure := failures[-1 if images.layout.given != images.layout.shape else 0], InputError):
        raise failure
    raise InputError(
        f"The network cannot take images of {dimensions(images.layout.given)} ({brief(failures[0])}). "
        "Give a batch shaped (N, C, H, W) or (N, C, D, H, W) with the size and channels that it was trained "
        "on (--size and --channels for pictures), and any further inputs as context= (--context)."
        + (f" {_how_columns_come(context)}" if context.columns else "")
    ) from failures[0]


def _how_columns_come(context: Context) -> str:
    return (
        f"The columns come as one second argument, shaped (N, {len(context.columns)}). If the network takes them "
        "otherwise, wrap it in a module whose forward(images, columns) passes them on."
    )


def _refuse_misread_columns(runner: Runner, batch: Tensor, context: Context, scores: Tensor) -> None:
    """We chose the columns' shape, and a network that expects another may still run."""
    if not context.columns:
        return
    names = {column.partition("=")[0] for column in context.columns}
    arguments = [name.casefold() for name in inspect.signature(runner.classifier.net.forward).parameters]
    if apart := names.intersection(arguments[2:]):
        raise InputError(f"The network takes {min(apart)} as an argument of its own. {_how_columns_come(context)}")
    # A column that meets a row is broadcast, and then each image sees the context of the others.
    tolerance = max(1e-3, 8 * torch.finfo(runner.dtype).eps) * float(scores.detach().nan_to_num(0, 0, 0).abs().max())
    with suppress(RuntimeError, InputError), torch.no_grad():
        again = runner.scores(batch[[0, 1, 1]], context[[0, 1, 1]])[:2]
        if again.shape == scores.shape and torch.allclose(again, scores, 0, tolerance, equal_nan=True):
            return
    raise InputError(f"An image's scores depend on the context of other images. {_how_columns_come(context)}")


def _refuse_ambiguous_integers(runner: Runner, images: Images, rows: np.ndarray, context: Context) -> None:
    if images.dtype.is_floating_point or images.dtype == torch.bool or runner.classifier.preprocess:
        return
    batch = runner.layout.to_given(images.layout.to_standard(images.fetch(rows))).to(runner.device)
    further = context.to(runner.device, runner.dtype)
    try:
        runner.classifier.net(batch.contiguous(), *further.positional, **further.named)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"The images are whole numbers ({images.dtype}), but the network takes floats, and we cannot know "
            "on which scale. Convert them as in training, such as images / 255; on the command line give "
            "--std 255 for that, or --std 1 to pass the values as they are."
        ) from error


def _traced_scores(runner: Runner, batch: Tensor, context: Context) -> Tensor:
    with torch.enable_grad():
        return runner.scores(batch.clone().requires_grad_(), context)


def _read_outputs(runner: Runner, scores: Tensor, batch: Tensor, context: Context) -> Reading:
    classifier = runner.classifier
    if not scores.requires_grad:
        raise InputError(
            "No gradient reaches the images from the network's scores. Remove torch.no_grad() and detach() "
            "from it and from preprocess=; steps that have no gradient belong in load=."
        )
    label = label_of(classifier, scores.shape[1])
    if label is None and classifier.configured("problem_type") == "multi_label_classification":
        raise InputError("This is a multi-label network. Choose one label with Classifier(net, label=...) or --label.")
    kind = classifier.outputs or kind_of(scores)
    if kind == "probabilities" and not classifier.outputs:
        # Logits that lie in [0, 1] for two images seldom stay there for outlandish ones.
        with suppress(Exception):  # The network may guard its input's range.
            wild = runner.scores(batch + 20 * (batch.std() + 1e-3) * torch.randn_like(batch), context)
            kind = "logits" if ((wild < 0) | (wild > 1.001)).any() else kind
    reading = choose_reading(scores, kind, label, classifier.threshold)
    reading.check(scores)
    return reading
