"""The ways in which one class varies and another does not: a side, a subtype, the share of each sign."""

import torch
import torch.nn.functional as F
from torch import Tensor

MOST_TRAITS, MOST_COMPONENTS = 6, 24
SHUFFLES = 40
# A false trait would change a subject's own anatomy, so one must beat chance by a margin, and be plain besides:
MARGIN, LEAST_RATIO = 1.1, 5.0  # of its variance in the class that has it to that in a class that lacks it.
MOST_KINDS, FEWEST_OF_A_KIND = 6, 5
WELL_SHOWN = 0.9  # The cosine at which a kind's centre stands for its members.


def find_traits(departures: Tensor, members: Tensor, random: torch.Generator) -> Tensor:
    """Return directions, one a row, along which some class is spread wider than shuffled classes ever are."""
    strengths, axes = torch.linalg.eigh((departures @ departures.T).double())
    count = max(1, min(MOST_COMPONENTS, len(departures) // 10))
    scores, sizes = axes[:, -count:].float(), strengths[-count:].float().clamp(min=1e-12).sqrt()

    def widest(members: Tensor, basis: Tensor) -> tuple[float, Tensor]:
        seen = scores @ basis
        spreads = torch.einsum("nk,ni,nj->kij", members / members.sum(0), seen, seen) * len(seen)
        # Each class against each, and not against the rest, which may share the trait.
        wider, directions = torch.linalg.eigh(spreads[:, None] - spreads)
        errors = (1 / members.sum(0)[:, None] + 1 / members.sum(0)).sqrt()
        width, best = (wider[..., -1] / errors).flatten().max(0)
        return float(width), directions.flatten(0, 1)[best, :, -1]

    found: list[Tensor] = []
    basis = torch.eye(count)
    while len(found) < min(MOST_TRAITS, count):
        width, direction = widest(members, basis)
        shuffled = (members[torch.randperm(len(members), generator=random)] for _ in range(SHUFFLES))
        if width <= MARGIN * max(widest(other, basis)[0] for other in shuffled):
            break
        variances = (members / members.sum(0)).T @ (scores @ basis @ direction).square()
        if variances.max() < LEAST_RATIO * variances.min():
            break
        found.append(basis @ direction)
        basis = basis @ torch.linalg.svd(direction[None]).Vh[1:].T
    if not found:
        return departures[:0]
    # Weighted towards the strong components, whose scores a new subject repeats.
    return (torch.stack(found) * sizes) @ (scores.T @ departures / sizes[:, None] ** 2)


def carried(variances: Tensor, least: Tensor) -> tuple[Tensor, Tensor]:
    """From each class's variance in each trait, and the least that is sure, return two shares for each pair of classes.

    The first is how much of a subject's own trait goes on the way, and the second how much of a new one comes.
    """
    extra = (variances - least).clamp(min=0)
    lacking = (1 - (extra / (extra[:, None] + 1e-12)).sqrt()).clamp(min=0) * (extra[:, None] > 0)
    return lacking * (extra / (variances + 1e-12))[:, None], lacking.transpose(0, 1).contiguous()


def find_kinds(changes: Tensor, random: torch.Generator) -> Tensor:
    """Group subjects by their changes, one a row, into as few kinds as show them well."""
    products = changes @ changes.T
    kinds = torch.zeros(len(changes), dtype=torch.long)
    for count in range(2, min(MOST_KINDS, len(changes) // FEWEST_OF_A_KIND) + 1):
        if _likeness(products, kinds).gather(1, kinds[:, None]).mean() >= WELL_SHOWN:
            break
        tries = [_settled(products, torch.randperm(len(kinds), generator=random) % count) for _ in range(6)]
        if whole := [found for found in tries if found.bincount(minlength=count).min() >= FEWEST_OF_A_KIND]:
            kinds = max(whole, key=lambda found: float(_likeness(products, found).amax(1).mean()))
    return kinds


def _settled(products: Tensor, kinds: Tensor) -> Tensor:
    for _ in range(10):
        kinds = _likeness(products, kinds).argmax(1)
    return kinds


def _likeness(products: Tensor, kinds: Tensor) -> Tensor:
    """Return the cosine of each subject with each kind's centre."""
    members = F.one_hot(kinds).float()
    towards = products @ members
    return towards / ((members * towards).sum(0) * products.diagonal()[:, None] + 1e-30).sqrt()
