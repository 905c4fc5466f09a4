"""Digits with their name written below them, truly or not: the sanity check of Kim et al. for TCAV."""

from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.metrics.supervised import train_on_batches

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
# Five rows of three pixels, each row an octal digit.
_LETTERS = {
    "e": "74647", "f": "74644", "g": "74557", "h": "55755", "i": "72227", "n": "75555", "o": "75557", "r": "65655",
    "s": "74717", "t": "72222", "u": "55557", "v": "55552", "w": "55775", "x": "55255", "z": "71247",
}  # fmt: skip
STRIP, SIDE = 8, 28


def captioned(digits: Tensor, captions: Tensor) -> Tensor:
    """Return digits of 28×28 above the names of the classes `captions`, as images of 36×28."""
    return torch.cat([digits, _strips()[captions, None]], 2)


def with_lines(images: Tensor) -> Tensor:
    """Return images with a line down each side, which says nothing of their class."""
    lined = images.clone()
    lined[..., :SIDE, [1, -2]] = 1
    return lined


def build() -> nn.Module:
    """Return an untrained classifier for captioned digits."""
    net = nn.Sequential()
    for number, (before, after) in enumerate([(1, 12), (12, 24), (24, 32)], 1):
        net.add_module(
            f"block{number}", nn.Sequential(nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU())
        )
    net.add_module("head", nn.Sequential(nn.Flatten(), nn.Linear(32 * 5 * 4, len(NAMES))))
    return net


def train(digits: Tensor, labels: Tensor, noise: float, steps: int, seed: int = 0) -> nn.Module:
    """Train on captions of which the share `noise` are drawn at random. Half of the images have lines."""

    def draw() -> tuple[Tensor, Tensor]:
        rows = torch.randint(len(digits), (64,))
        said = torch.where(torch.rand(64) < noise, torch.randint(len(NAMES), (64,)), labels[rows])
        images = captioned(digits[rows], said)
        return torch.cat([with_lines(images[:32]), images[32:]]), labels[rows]

    return train_on_batches(build, draw, steps, seed)


def concept_sets(
    digits: Tensor, labels: Tensor, number: int, examples: int, others: int, seed: int
) -> tuple[dict[str, Tensor], Tensor, Tensor]:
    """Return three concepts for the class `number`, random images, and inputs of that class. No digit is used twice.

    `picture` is that digit under any caption, `caption` its name under any digit, and `lines` any image with lines.
    """
    random = torch.Generator().manual_seed(seed)
    order, said = (
        torch.randperm(len(digits), generator=random),
        torch.randint(len(NAMES), (len(digits),), generator=random),
    )
    named, lined, plain, rest = order.tensor_split([examples, 2 * examples, 2 * examples + others])
    pictured, inputs = rest[labels[rest] == number].tensor_split([examples])
    concepts = {
        "picture": captioned(digits[pictured], said[pictured]),
        "caption": captioned(digits[named], torch.full((examples,), number)),
        "lines": with_lines(captioned(digits[lined], said[lined])),
    }
    return concepts, captioned(digits[plain], said[plain]), captioned(digits[inputs], labels[inputs])


@torch.no_grad()
def what_decides(net: Callable[[Tensor], Tensor], digits: Tensor, labels: Tensor) -> dict[str, float]:
    """Return how often the network follows the picture, and how often the caption, where the two disagree."""
    said = (labels + 1 + torch.arange(len(labels)) // len(NAMES) % (len(NAMES) - 1)) % len(NAMES)
    decided = net(captioned(digits, said)).argmax(1)
    return {"picture": float((decided == labels).float().mean()), "caption": float((decided == said).float().mean())}


@cache
def _strips() -> Tensor:
    strips = []
    for name in NAMES:
        rows = [[int(_LETTERS[letter][row]) >> bit & 1 for letter in name for bit in (3, 2, 1, 0)] for row in range(5)]
        left = (SIDE - len(rows[0])) // 2
        strips.append(F.pad(torch.tensor(rows), (left, left, 1, STRIP - 6)).float())
    return torch.stack(strips)
