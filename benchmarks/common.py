"""The data, classifiers and figures that the benchmarks share."""

import gzip
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch.utils.data import TensorDataset

import elsewise as ew
from elsewise.datasets.training import train_classifier

CACHE = Path("build/benchmarks")
FIGURES = (
    "validity", "fragile", "judge_agrees", "judge_on_real", "second_network_agrees", "second_network_on_real",
    "l1", "l1_ratio", "own_class_l1", "frechet", "frechet_floor",
)  # fmt: skip


@dataclass(frozen=True)
class Data:
    name: str
    train: TensorDataset
    test: TensorDataset

    def normalised(self):
        images = self.train.tensors[0]
        mean, std = images.mean(), images.std()
        parts = (TensorDataset((part.tensors[0] - mean) / std, part.tensors[1]) for part in (self.train, self.test))
        return Data(f"{self.name}-normalised", *parts)


def dataset(images, labels):
    return TensorDataset(torch.tensor(images).view(-1, 1, 28, 28) / 255, torch.tensor(labels).long().flatten())


def mnist(data):
    def read(name, header):
        return np.frombuffer(gzip.decompress((data / "mnist" / name).read_bytes()), np.uint8, offset=header)

    splits = (
        dataset(read(f"{s}-images-idx3-ubyte.gz", 16), read(f"{s}-labels-idx1-ubyte.gz", 8)) for s in ("train", "t10k")
    )
    return Data("mnist", *splits)


def chest_xrays(data):
    with np.load(data / "pneumoniamnist" / "pneumoniamnist.npz") as stored:
        return Data("xrays", *(dataset(stored[f"{s}_images"], stored[f"{s}_labels"]) for s in ("train", "test")))


def cached_tensors(stem, make):
    """Return the tensors kept under that name, which `make` gives the first time."""
    path = stem.with_name(f"{stem.name}.safetensors")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed once whole, since another process may be after the same file.
        draft = stem.with_name(f"{stem.name}.{os.getpid()}.partial")
        save_file(make(), draft)
        draft.replace(path)
    return load_file(path)


def cached_network(stem, factory, train):
    net = factory()
    net.load_state_dict(cached_tensors(stem, lambda: train().state_dict()))
    return net.eval()


def trained(name, factory, data, steps, seed=0):
    """Train a classifier once, so that every recipe and seed meets the same one."""
    stem = CACHE / f"{data.name}-{name}"
    return cached_network(stem, factory, lambda: train_classifier(factory, *data.train.tensors, steps, seed))


@torch.no_grad()
def measured(maps, data, picture):
    """Return the figures of fitted maps on the test images, and draw some of them."""
    images, labels = data.test.tensors
    figures = ew.evaluate(maps, data.test, reference=data.train, progress=False)
    target = (maps.classifier.net(images).argmax(1) + 1) % len(maps.classes)
    answer = maps.explain(images, target)
    ew.report(answer[:: max(1, len(images) // 16)], CACHE / f"{picture}.html", overwrite=True)
    record = maps.fitted.record
    return {
        "accuracy": float((answer.predicted_before == labels).float().mean()),
        "steps": record["steps"],
        "kept_step": record["held_out"]["step"],
        "seconds": record["seconds"],
        **{key: figures[key] for key in FIGURES},
        "grey_ratio": figures["grey_share"] / figures["real_grey_share"],
    }


def show(title, figures):
    print(title, json.dumps({key: value and round(value, 4) for key, value in figures.items()}), flush=True)
