"""The two data sets of a rerun, with the paper's classifiers. Every job and seed meets the same ones."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

import elsewise as ew
from common import cached_network, cached_tensors, mnist
from elsewise.datasets import shapes
from elsewise.datasets.paper_classifiers import mnist_classifier, shapes_classifier
from elsewise.datasets.training import train_classifier
from elsewise.metrics.supervised import train_on_batches
from elsewise.nets.inputs import Images

ENCODER = ["0", "1", "2", "3"]  # The paper's ENC1 to ENC4.
OTHER_FACTORS = {name: column for column, name in enumerate(shapes.FACTORS) if name != "object_hue"}
MOST_FACTOR_VALUES = max(map(len, shapes.FACTORS.values()))


class EightBitImages(Images):
    """Pictures in [0, 1] that are held as bytes, since the paper's training set would take 7.5 GB as floats."""

    quick_to_read = True

    def __init__(self, pixels):
        super().__init__(len(pixels), pixels.shape[1:], torch.float32)
        self.pixels = pixels

    def fetch(self, rows):
        return self.pixels[rows] / 255

    def __getitem__(self, rows):
        return EightBitImages(self.pixels[rows])


@dataclass(frozen=True)
class Scenes:
    classifier: ew.Classifier
    factor_reader: nn.Module  # Takes pictures to logits shaped (N, value, factor), for the other five factors.
    train: EightBitImages
    labels: Tensor
    test: Tensor  # Bytes, shaped (scene, class, 3, 64, 64).
    test_factors: Tensor


def factor_reader():
    outputs = MOST_FACTOR_VALUES * len(OTHER_FACTORS)
    head = [nn.Linear(1024, outputs), nn.Unflatten(1, (MOST_FACTOR_VALUES, -1))]
    return nn.Sequential(*shapes_classifier()[:-1], *head)


@cache
def load_scenes(settings):
    train, test = shapes.split_scenes(settings.scale.train_scenes, settings.scale.test_scenes)
    train = shapes.every_hue(train) if settings.full else train
    wanted = torch.cat([train, shapes.every_hue(test)])
    if settings.shapes_file:
        # Kept, since reading any of the published file means unpacking all of it.
        source = shapes.PublishedShapes(settings.shapes_file)
        pixels = cached_tensors(settings.folder / "scenes", lambda: {"pixels": source.pixels(wanted)})["pixels"]
    else:
        pixels = shapes.RenderedShapes().pixels(wanted)
    images, labels, columns = EightBitImages(pixels[: len(train)]), shapes.labels(train), list(OTHER_FACTORS.values())

    def trained(factory, answers):
        def draw():
            rows = torch.randint(len(images), (64,))
            return images.fetch(rows), answers[rows]

        path, steps = settings.folder / factory.__name__, settings.scale.classifier_steps
        return cached_network(path, factory, lambda: train_on_batches(factory, draw, steps))

    return Scenes(
        ew.Classifier(trained(shapes_classifier, labels), classes=shapes.CLASSES, layers=ENCODER),
        trained(factor_reader, train[:, columns]),
        images,
        labels,
        pixels[len(train) :].unflatten(0, (len(test), -1)),
        test[:, columns],
    )


@cache
def load_digits(settings):
    """Return the classifier, and the images and labels of training and of test."""
    data, scale = mnist(settings.data), settings.scale
    train, test = data.train.tensors, data.test[: scale.test_digits]
    net = cached_network(
        settings.folder / "mnist_classifier",
        mnist_classifier,
        lambda: train_classifier(mnist_classifier, *train, scale.classifier_steps),
    )
    return ew.Classifier(net, layers=ENCODER), train, test
