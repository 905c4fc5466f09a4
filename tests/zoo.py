"""Small networks of the kinds that users bring, and images that they can tell apart."""

import torch
import torch.nn.functional as F
from torch import nn

from elsewise.datasets.digits import train_classifier


def blobs(count=96, shape=(1, 16, 16), classes=3, seed=0):
    """8-bit images in [0, 1] whose class is the band, along the first axis, that is bright."""
    random = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % classes
    band = torch.arange(shape[1]) * classes // shape[1]
    bright = (band == labels[:, None]).view(count, 1, -1, *[1] * (len(shape) - 2))
    images = 0.3 * torch.rand(count, *shape, generator=random) + 0.7 * bright
    return (images * 255).round() / 255, labels


def trained(factory, images, labels, steps=40):
    return train_classifier(factory, images, labels, steps)


class Plain(nn.Module):
    """Batch norm, dropout, in-place ReLUs and a view(), as in most tutorials."""

    def __init__(self, channels=1, classes=3, dims=2):
        super().__init__()
        conv, norm, pool = (
            (nn.Conv2d, nn.BatchNorm2d, nn.AdaptiveAvgPool2d)
            if dims == 2
            else (nn.Conv3d, nn.BatchNorm3d, nn.AdaptiveAvgPool3d)
        )
        self.first = nn.Sequential(conv(channels, 6, 3, 2, 1), norm(6, momentum=0.3), nn.ReLU(inplace=True))
        self.second = nn.Sequential(conv(6, 8, 3, 2, 1), norm(8, momentum=0.3), nn.ReLU(inplace=True))
        self.pool, self.drop, self.head = pool(3), nn.Dropout(0.2), nn.Linear(8 * 3**dims, classes)

    def forward(self, x):
        return self.head(self.drop(self.pool(self.second(self.first(x))).view(x.size(0), -1)))


class Residual(nn.Module):
    """One shared in-place ReLU, a functional one, an in-place sum, and a branch that the scores ignore."""

    def __init__(self):
        super().__init__()
        self.stem, self.branch = nn.Conv2d(1, 6, 3, 2, 1), nn.Conv2d(6, 6, 3, 1, 1)
        self.down, self.unused = nn.Conv2d(6, 8, 3, 2, 1), nn.Conv2d(8, 5, 3, 2, 1)
        self.relu, self.head = nn.ReLU(inplace=True), nn.Linear(8 * 16, 3)

    def forward(self, x):
        x = self.relu(self.stem(x))
        out = self.branch(x)
        out += x
        out = F.relu(self.down(self.relu(out)), inplace=True)
        self.unused(out)
        return self.head(out.flatten(1))


class Transformer(nn.Module):
    """Patches of 4×4, with a class token and registers before or after them."""

    def __init__(self, extra=3, extra_last=False, batch_first=True, size=(16, 16)):
        super().__init__()
        self.extra_last, self.batch_first = extra_last, batch_first
        self.patches, self.tokens = nn.Conv2d(1, 12, 4, 4), nn.Parameter(torch.randn(1, extra, 12))
        self.places = nn.Parameter(torch.randn(1, size[0] * size[1] // 16 + extra, 12))
        self.blocks = nn.Sequential(*[nn.TransformerEncoderLayer(12, 2, 24, batch_first=batch_first) for _ in range(3)])
        self.head = nn.Linear(12, 3)

    def forward(self, x):
        parts = [self.tokens.expand(len(x), -1, -1), self.patches(x).flatten(2).transpose(1, 2)]
        x = torch.cat(parts[::-1] if self.extra_last else parts, 1) + self.places
        x = self.blocks(x) if self.batch_first else self.blocks(x.transpose(0, 1)).transpose(0, 1)
        return self.head(x[:, -1 if self.extra_last else 0])


class Wrapped(nn.Module):
    """A network between two functions."""

    def __init__(self, net, after=lambda scores: scores, before=lambda images: images):
        super().__init__()
        self.net, self.before, self.after = net, before, after

    def forward(self, x):
        return self.after(self.net(self.before(x)))


class WithAge(nn.Module):
    """Class 2 is out of reach for anyone whose age is zero."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x, age):
        return self.net(x) - 1e3 * (1 - age.view(-1, 1)) * F.one_hot(torch.tensor([2], device=x.device), 3)


# Settings under which the slow attribution methods take little time.
QUICK = {
    "smoothgrad": {"samples": 4},
    "occlusion": {"window": 5, "stride": 5},
    "lime": {"regions": 2, "samples": 16},
    "shap": {"regions": 2, "samples": 16},
}
