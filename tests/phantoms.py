"""Small heads given by a formula, so that every true map is exact, and classifiers whose reasons are known."""

import torch
import torch.nn.functional as F
from torch import nn

SHAPE = (20, 22, 20)
PLACES = torch.stack(torch.meshgrid(*[torch.linspace(-1, 1, side) for side in SHAPE], indexing="ij"))


def ball(places, centre, radius, edge=0.04):
    return ((radius - (places - torch.tensor(centre).view(3, 1, 1, 1)).norm(dim=0)) / edge).sigmoid()


def head(subject, hollow=0.0, left=0.0, right=0.0, lesion=0.0, warp=0.03, noise=0.01):
    """`hollow` widens the ventricle, `left` and `right` dim a side, and `lesion` lies elsewhere in each subject."""
    random = torch.Generator().manual_seed(subject)
    bent = F.interpolate(torch.randn(1, 3, 4, 4, 4, generator=random), SHAPE, mode="trilinear", align_corners=True)
    places = PLACES + warp * bent[0]
    folds = 0.65 + 0.15 * (7 * places[0]).cos() * (6 * places[1]).sin() + 0.1 * (8 * places[2]).sin()
    scan = ball(places, (0, 0, 0), 0.85) * folds * (1 - 0.8 * ball(places, (0, 0, 0), 0.2 + 0.06 * hollow))
    scan *= 1 - 0.2 * (left * ball(places, (-0.5, 0, 0), 0.3, 0.08) + right * ball(places, (0.5, 0, 0), 0.3, 0.08))
    centre = 0.5 * F.normalize(torch.randn(3, generator=random), dim=0)
    scan *= 1 - 0.7 * lesion * ball(places, centre.tolist(), 0.2)
    return (scan * (1 + noise * torch.randn(SHAPE, generator=random)))[None]


def heads(subjects, **signs):
    """A sign is a number, or a function of the subject."""
    return torch.stack([head(s, **{k: v(s) if callable(v) else v for k, v in signs.items()}) for s in subjects])


class Staging(nn.Module):
    """Gives the stage whose example has the nearest score, which is the mean under a weight."""

    def __init__(self, weight, examples):
        super().__init__()
        self.conv = nn.Conv3d(1, 1, 1, bias=False)
        nn.init.ones_(self.conv.weight)
        self.register_buffer("weight", weight / weight.sum())
        self.register_buffer("marks", torch.stack([self.score(scans).mean() for scans in examples]).detach())

    def score(self, scans):
        return (self.conv(scans) * self.weight).flatten(1).sum(1)

    def forward(self, scans, offset=None):
        score = self.score(scans)[:, None] + (0 if offset is None else offset)
        return -8 * ((score - self.marks) / (self.marks.max() - self.marks.min())).square()


class DarkestSpot(Staging):
    def score(self, scans):
        dimming = (self.conv(scans) - head(0, warp=0, noise=0)) * (self.weight / self.weight.max())
        return F.avg_pool3d(dimming, 3, 1).flatten(1).amin(1)
