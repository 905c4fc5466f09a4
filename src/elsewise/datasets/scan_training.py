"""Training SonoNet-16 on scans that stream from disk. The paper does not say how it trained its own."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from elsewise.core.errors import InputError
from elsewise.core.progress import Progress
from elsewise.core.storage import as_json, new_folder
from elsewise.datasets.paper_classifiers import sononet16
from elsewise.files.images import ScanImages
from elsewise.files.spool import Spool
from elsewise.metrics.supervised import train_on_batches
from elsewise.mri.splits import Split
from elsewise.mri.splits_manifest import TEST, TRAIN, VALIDATION, write_manifests
from elsewise.nets.devices import CPU, channels_last, choose_device, guard_thin_volumes, has_fast_bf16, plain_copies
from elsewise.nets.freezing import exact_arithmetic

WEIGHTS, FACTORY, SUMMARY = "weights.safetensors", "net.py", "summary.json"
MOST_VOXELS = 2**24  # 256 a side. The first fully connected layer then has 134 million weights.
NORMALISING_BATCHES = 16
_FACTORY_SOURCE = '''"""The classifier whose weights are beside this file."""

import elsewise as ew
from elsewise.datasets.paper_classifiers import sononet16

SIZE = {size!r}
CLASSES = {classes!r}


def build():
    return ew.Classifier(sononet16(SIZE, len(CLASSES)), classes=CLASSES)
'''


@dataclass(frozen=True)
class Schedule:
    epochs: int = 30
    batch: int = 8
    rate: float = 3e-4
    seed: int = 0

    def __post_init__(self) -> None:
        if not (self.epochs >= 1 and self.batch >= 2 and 0 < self.rate < 1):
            raise InputError(
                f"{self} cannot train. Give an epoch or more, a batch of two or more, and a rate in (0, 1)."
            )


class LabelledScans:
    """The scans of a split, with each one's class by number."""

    def __init__(self, split: Split, device: torch.device) -> None:
        self.images = Spool(ScanImages(([str(entry.path) for entry in split.entries], {})))
        self.labels = np.array([split.classes.index(entry.label) for entry in split.entries])
        self.sides = np.array([entry.side for entry in split.entries])
        self.classes, self.device = len(split.classes), device
        self.members = [np.flatnonzero((self.sides == TRAIN) & (self.labels == k)) for k in range(self.classes)]

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Return training scans, of every class as often as of any other."""
        labels = torch.cat([torch.randperm(self.classes) for _ in range(-(-count // self.classes))])[:count]
        rows = np.array([np.random.choice(self.members[label]) for label in labels.tolist()])
        return self._read(rows), labels.to(self.device)

    @torch.no_grad()
    def score(self, net: nn.Module, side: str) -> dict[str, Any]:
        """Return the figures of one side in full precision. The confusion has a row for each true class."""
        rows = np.flatnonzero(self.sides == side)
        logits = torch.cat([net(self._read(part)).cpu() for part in self.images.chunks(rows)])
        if not logits.isfinite().all():
            raise InputError("The training has diverged. Give a lower --rate.")
        confusion = np.zeros((self.classes, self.classes), int)
        np.add.at(confusion, (self.labels[rows], logits.argmax(1).numpy()), 1)
        counts = confusion.sum(1)
        loss = F.cross_entropy(logits, torch.from_numpy(self.labels[rows]), torch.from_numpy(1 / counts).float())
        return {
            "scans": len(rows),
            "accuracy": float(confusion.trace() / len(rows)),
            "balanced_accuracy": float((confusion.diagonal() / counts).mean()),
            "balanced_loss": float(loss),
            "confusion": confusion.tolist(),
        }

    def _read(self, rows: np.ndarray) -> Tensor:
        return channels_last(self.images.read(rows).to(self.device))


def train_sononet(
    split: Split,
    out: Path,
    schedule: Schedule,
    progress: Progress,
    device: str | torch.device | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train, keep the epoch that did best on validation, test it once, and write it to `out`. Return its summary."""
    scans = LabelledScans(split, choose_device(device, CPU))
    size = scans.images.layout.shape[1:]
    if math.prod(size) > MOST_VOXELS:
        raise InputError(
            f"{split.entries[0].path} is past the limit of {MOST_VOXELS:,} voxels. Run `elsewise mri prepare` first."
        )
    with progress.task("Reading") as show:
        for rows in scans.images.chunks():  # So that a bad scan is named now, and not after hours.
            scans.images.read_checked(rows)
            show(rows[-1] / len(scans.images), "")
    with exact_arithmetic(scans.device):
        net, kept, history = _trained(scans, schedule, progress)
        test = scans.score(net, TEST)
    summary = {
        "kind": "training",
        **split.summary(),
        "size": list(size),
        "schedule": asdict(schedule),
        "device": scans.device.type,
        "kept_epoch": kept,
        "validation": history,
        "test": test,
        "doubts": _doubts(test, split.classes),
    }
    with new_folder(out, overwrite) as draft:
        (draft / WEIGHTS).write_bytes(safetensors.torch.save(plain_copies(net.state_dict())))
        (draft / FACTORY).write_text(_FACTORY_SOURCE.format(size=size, classes=split.classes), "utf-8")
        (draft / SUMMARY).write_text(as_json(summary))
        write_manifests(split.entries, draft)
    return summary


def _trained(scans: LabelledScans, schedule: Schedule, progress: Progress) -> tuple[nn.Module, int, list[Any]]:
    each = -(-sum(map(len, scans.members)) // schedule.batch)
    history: list[dict[str, Any]] = []
    best: dict[str, Tensor] = {}
    kept = 0

    def build() -> nn.Module:
        net: Any = sononet16(scans.images.layout.shape[1:], scans.classes)
        guard_thin_volumes(net)
        return net.to(scans.device, memory_format=torch.channels_last_3d)

    def merit(epoch: int) -> tuple[float, float]:
        return history[epoch - 1]["balanced_accuracy"], -history[epoch - 1]["balanced_loss"]

    def watch(net: nn.Module, steps: int) -> None:
        nonlocal kept
        if steps % each == 0:
            # The batch norms' running statistics trail the weights, and 13 layers multiply their error.
            update_bn((scans.draw(schedule.batch) for _ in range(min(each, NORMALISING_BATCHES))), net)
            history.append(scans.score(net.eval(), VALIDATION))
            net.train()
            if not kept or merit(len(history)) > merit(kept):
                kept = len(history)
                best.update(plain_copies(net.state_dict()))
        show(steps / (each * schedule.epochs), f"best on validation {merit(kept)[0]:.0%}" if kept else "")

    with progress.task("Training") as show:
        net = train_on_batches(
            build,
            lambda: scans.draw(schedule.batch),
            each * schedule.epochs,
            schedule.seed,
            rate=schedule.rate,
            bf16=has_fast_bf16(scans.device),
            watch=watch,
        )
    net.load_state_dict(best)
    return net, kept, history


def _doubts(test: dict[str, Any], classes: tuple[str, ...]) -> list[str]:
    confusion, chance = np.array(test["confusion"]), 1 / len(classes)
    error = math.sqrt(chance * (1 - chance) * (1 / confusion.sum(1)).sum()) / len(classes)
    doubts = [f"It calls no test scan {name}." for name, count in zip(classes, confusion.sum(0)) if not count]
    if test["balanced_accuracy"] < chance + 2 * error:
        doubts.append("This test cannot tell it from guessing. Train for more epochs, or on more subjects.")
    return doubts
