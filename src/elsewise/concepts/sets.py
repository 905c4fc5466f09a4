"""The sets of images that a fit is given, and which of them are the same image."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elsewise.core.errors import InputError, dimensions, listing
from elsewise.core.storage import INVENTORY
from elsewise.files.cohorts import Cohort
from elsewise.files.columns import subject_key
from elsewise.files.further import read_context
from elsewise.files.images import FileImages, PictureFormat, open_images
from elsewise.files.spool import spooled
from elsewise.nets.classifier import Classifier
from elsewise.nets.context import Context
from elsewise.nets.inputs import Images

RANDOM = "random"
MOST_IMAGES = 1000  # Of one set. More are sampled, since they would add time and hardly any power.
FEWEST_IMAGES = 2
MOST_SCALE_RATIO = 50


def counter_name(concept: str) -> str:
    return f"not {concept}"


@dataclass(frozen=True, eq=False)
class ImageSet:
    """The distinct images that are used of one set."""

    name: str
    source: Images  # As it was opened.
    images: Images  # The same, quick to read.
    context: Context
    rows: np.ndarray
    digests: list[int]
    low: float
    high: float
    notes: list[str]


def in_folder(folder: str | os.PathLike[str], random: Any, others: Sequence[str] = ()) -> tuple[dict[str, Any], Any]:
    """Return the concepts that a folder's subfolders hold, and the random images: those given, or its `random`.

    Hidden folders and our own results are no concepts, and neither are the paths `others`.
    """
    folder = Path(folder).expanduser()
    inside = {path.name: path for path in sorted(folder.iterdir()) if path.is_dir()} if folder.is_dir() else {}
    random = inside.get(RANDOM) if random is None else random
    taken = {Path(path).expanduser().resolve() for path in (random, *others) if isinstance(path, str | os.PathLike)}
    found = {
        name: path
        for name, path in inside.items()
        if not (
            name == RANDOM or name.startswith((".", "__")) or path.resolve() in taken or (path / INVENTORY).exists()
        )
    }
    if not found:
        raise InputError(
            f"{folder} is not a folder with a subfolder for each concept. Put each concept's images in one, or name "
            "them one by one: --concept striped=stripes/, or {'striped': 'stripes/'} in Python."
        )
    return found, random


def open_sets(
    sources: dict[str, Any], classifier: Classifier, asked: PictureFormat, context: Any, seed: int
) -> dict[str, ImageSet]:
    """Read every image once, so that a bad one is named before any long work. All must be like the first set."""
    contexts, sets, usual = _contexts(context, list(sources)), dict[str, ImageSet](), asked
    for name, source in sources.items():
        with _in_set(name):
            images = open_images(source, classifier, asked, usual)
            if first := next(iter(sets.values()), None):
                _check_alike(images, first)
            sets[name] = _distinct(name, images, read_context(contexts[name], images), seed)
            if first:
                check_scale(sets[name].low, sets[name].high, first.low, first.high, repr(first.name))
                if sets[name].context.shapes != first.context.shapes:
                    raise InputError(f"Its context is shaped unlike that of {first.name!r}. Give all in one form.")
        usual = PictureFormat(asked.size, images.layout.shape[0] if images.layout.shape[0] in (1, 3) else None)
    if any(is_pictures(each.source) for each in sets.values()):
        for name, each in sets.items():
            each.notes.extend(beside_pictures(each.low, each.high, repr(name)))
    return sets


def check_apart(concept: ImageSet, counter: ImageSet) -> None:
    places = dict(zip(counter.digests, counter.rows.tolist()))
    shared = [(row, places[digest]) for row, digest in zip(concept.rows.tolist(), concept.digests) if digest in places]
    if shared:
        raise InputError(
            f"The same images are in the concept {concept.name!r} and in {counter.name!r}, which it is tested against: "
            f"{len(shared):,} of them, such as the image {concept.images.where(shared[0][0])} of the one and "
            f"{counter.images.where(shared[0][1])} of the other. Remove these duplicates from one of the two sets."
        )


def check_scale(low: float, high: float, usual_low: float, usual_high: float, whose: str) -> None:
    """Refuse 0 to 255 beside 0 to 1. A concept may well be dark, bright or even, so nothing less is refused."""
    sizes = max(high, -low), max(usual_high, -usual_low)
    if 0 < MOST_SCALE_RATIO * min(sizes) < max(sizes):
        raise InputError(
            f"These images hold values from {low:.4g} to {high:.4g}, but those of {whose} from {usual_low:.4g} to "
            f"{usual_high:.4g}. Bring them to one scale: pictures are read as [0, 1], and arrays as they are."
        )


def is_pictures(images: Images) -> bool:
    """Say whether they are files that we ourselves read, as [0, 1]."""
    return isinstance(images, FileImages) and images.format is not None


def beside_pictures(low: float, high: float, whose: str) -> Iterator[str]:
    """Warn of normalised arrays beside picture files, whose difference would be taken for a concept."""
    if low < -0.25 or high > 1.5:
        yield (
            f"Picture files are read as [0, 1], but the values of {whose} run from {low:.3g} to {high:.3g}. If they "
            "are normalised, the answer is wrong: give all images as [0, 1], and normalise with preprocess= "
            "(--mean and --std)."
        )


def digests(batch: Tensor, context: Context) -> list[int]:
    """Return a number for the content of each image, whatever file or type it came in, and its further inputs."""
    parts = [part.reshape(len(batch), -1).float() for part in (batch, *context.tensors)]
    hashes = (hashlib.sha256(row).digest()[:8] for row in torch.cat(parts, 1).contiguous().numpy())
    return [int.from_bytes(each, signed=True) for each in hashes]


def _distinct(name: str, source: Images, context: Context, seed: int) -> ImageSet:
    images, notes = spooled(source), []
    drawn = np.sort(np.random.default_rng(seed).permutation(len(images))[:MOST_IMAGES])
    first_rows: dict[int, int] = {}
    low, high = np.inf, -np.inf
    for rows in images.chunks(drawn):
        batch = images.read_checked(rows)
        low, high = min(low, float(batch.min())), max(high, float(batch.max()))
        for row, digest in zip(rows.tolist(), digests(batch, context[rows])):
            first_rows.setdefault(digest, row)
    kept = np.array(list(first_rows.values()))
    if len(kept) < FEWEST_IMAGES:
        raise InputError(
            f"There is only one distinct image, which is too few. At least {FEWEST_IMAGES} are needed; "
            "for good power, give 30 examples of each concept and 100 random images."
        )
    if copies := len(drawn) - len(kept):
        notes.append(f"{name!r} holds {copies:,} duplicates of its own images. Each image counts once.")
    if images.subjects and (people := len({subject_key(images.subjects[row]) for row in kept})) < len(kept):
        notes.append(
            f"The {len(kept):,} images of {name!r} come from {people:,} subjects. The test takes images to be "
            "independent, so its p-values will be too small. Keep one image of each subject."
        )
    return ImageSet(name, source, images, context, kept, list(first_rows), low, high, notes)


def _check_alike(images: Images, first: ImageSet) -> None:
    Cohort.of(first.source).check_grid(images, f"the images of {first.name!r}")
    if images.layout.shape != first.images.layout.shape:
        raise InputError(
            f"These images are {dimensions(images.layout.given)}, but those of {first.name!r} are "
            f"{dimensions(first.images.layout.given)}. Give all one shape; --size (size=) resizes pictures."
        )


def _contexts(context: Any, names: list[str]) -> Mapping[str, Any]:
    is_columns = isinstance(context, str | list | tuple) and all(isinstance(column, str) for column in context)
    if context is None or is_columns:
        return dict.fromkeys(names, context)
    if not isinstance(context, Mapping) or not set(names) <= set(context):
        raise InputError(
            f"A fit takes context= as a dict with an entry for each set ({listing(map(repr, names))}), each with one "
            "row for each image; or as the names of columns, if the sets are manifests."
        )
    return context


@contextmanager
def _in_set(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the set {name!r}: {error}") from error
