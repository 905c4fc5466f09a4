"""From registered scans, and the classifier's classes for them, to how the classes differ."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from elsewise.maps.morphometry.generator import Differences
from elsewise.maps.morphometry.lesions import excess, typical_lesion
from elsewise.maps.morphometry.register import Register
from elsewise.maps.morphometry.shrinkage import Shrinker
from elsewise.maps.morphometry.subtypes import FEWEST_OF_A_KIND, carried, find_kinds, find_traits
from elsewise.maps.resampling import resize
from elsewise.metrics.changes import blurred

NOISE_SUBJECTS = 48
# The blurs that part a pattern into scales, and the window in which its energy is taken.
FIELD_SCALES, SHADE_SCALES = ((1.5,), 3), ((1.0, 2.5), 2)


def estimate(register: Register, places: np.ndarray, classes: np.ndarray, seed: int) -> Differences:
    """`places` may repeat, as they do in a refit on resampled subjects. Every class has at least one."""
    random = torch.Generator().manual_seed(seed)
    return _Estimate(register, torch.from_numpy(places), torch.from_numpy(classes), random).differences()


class _Estimate:
    """A regression of each voxel on the class and on the traits, once the lesions that mark a class are taken out."""

    def __init__(self, register: Register, places: Tensor, classes: Tensor, random: torch.Generator) -> None:
        self.register, self.norms, self.random = register, register.norms, random
        self.places, self.classes = places, classes
        self.members = F.one_hot(classes).float()
        self.counts = self.members.sum(0)
        self.averaging = (self.members / self.counts).T
        self.centring = torch.eye(len(self.counts)) - self.counts / self.counts.sum()  # A class, less the mean of all.
        self.large = self.counts >= self.counts.max().clamp(max=FEWEST_OF_A_KIND)  # A smaller class shows no spread.
        self.excess = excess(register.coarse.spots[places], self.members)
        marking, fields = self.excess.amax(1, keepdim=True), register.coarse_fields[places]
        self.marking = resize(marking, self.norms.working)
        lesions = marking[classes] * register.coarse.lesion[places]
        self.lesion_outlines = self.norms.outline(0 * fields, lesions).flatten(1)
        self.outlines = self.norms.outline(fields, register.coarse.shade[places] - lesions)
        self.departures = self.outlines - torch.tensordot(self.averaging, self.outlines, 1)[classes]

    @cached_property
    def scale(self) -> Tensor:
        """What brings each number of an outline to the spread that it has in the calmest class."""
        variance = blurred(torch.tensordot(self.averaging, self.departures.square(), 1), 0.5)[self.large].amin(0)
        scale = (variance + 0.1 * variance.mean((1, 2, 3), keepdim=True) + 1e-16).rsqrt()
        scale[:3] *= self.norms.coarse(self.norms.registrar.support[None, None])[0]
        return scale.flatten()

    def differences(self) -> Differences:
        count, departures, counted = len(self.counts), self.departures.flatten(1), self.large[self.classes]
        readers = self.scale * find_traits(
            departures[counted] * self.scale, self.members[counted][:, self.large], self.random
        )
        traits = departures @ readers.T
        variances = self.averaging @ traits.square()
        goes, comes = carried(variances, variances[self.large].amin(0))
        fields, shades, haunts = self._patterns(traits, variances)
        patterns = self.norms.outline(fields, shades).flatten(1) * self.scale
        personal = (traits * comes.amax(0)[self.classes]) @ patterns[count:] + self.lesion_outlines * self.scale
        whole = patterns[:count] + self.averaging @ self.lesion_outlines * self.scale
        kinds = [kind for number in range(count) for kind in self._kinds(number, whole, personal, traits, haunts)]
        shades[:count] += self.marking * haunts
        means = self.averaging @ self.outlines.flatten(1)
        outlines = means + self.averaging @ self.lesion_outlines
        stacked = map(torch.stack, zip(*kinds))
        return Differences(
            fields,
            shades,
            self._levels(),
            outlines,
            readers,
            means @ readers.T,
            goes,
            comes,
            self.excess,
            haunts,
            *stacked,
        )

    def _levels(self) -> Tensor:
        levels = self.register.poses.level[self.places].log()
        means = torch.tensordot(self.averaging, levels, 1)
        shrinker = Shrinker(levels - means[self.classes], (), 1)
        return shrinker(torch.tensordot(self.centring, means, 1), self.centring @ self.averaging)

    def _patterns(self, traits: Tensor, variances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the fields and the shades of the classes and the traits, and each class's mean lesion."""
        count, design = len(self.counts), torch.cat([self.members, traits], 1)
        # What goes with a trait in every class is normal anatomy, which only happens to sway its reading. So a
        # trait's pattern is what goes with it in the classes that have it, less the same in those that lack it.
        sides = (variances - variances[self.large].mean(0)) * self.large[:, None]
        contrasts = (traits * (self.averaging.T @ sides)).T
        solving = torch.cat([self.averaging, torch.linalg.pinv(contrasts @ traits) @ contrasts])
        # Each class's share of each pattern apart, since what marks a lesion differs by class.
        by_class = (solving[:, None] * self.members.T).flatten(0, 1)
        fields, sums = self.register.summed(self.places, torch.cat([by_class, self.averaging]))
        fields = fields[:-count].unflatten(0, (-1, count)).sum(1)
        shade, lesion = (values[:-count].unflatten(0, (-1, count)) for values in (sums.shade, sums.lesion))
        shades = (shade - self.marking * lesion).sum(1)

        some = torch.randperm(len(self.places), generator=self.random)[:NOISE_SUBJECTS]
        seen = self.register.read(self.places[some])
        # Each trait goes alone, since it was picked for standing out.
        groups = torch.block_diag(self.centring, torch.eye(traits.shape[1])).split([count] + [1] * traits.shape[1])

        def shrunk(patterns: Tensor, subjects: Tensor, scales: tuple[tuple[float, ...], int]) -> Tensor:
            shrinker = Shrinker(subjects - torch.tensordot(design[some], patterns, 1), *scales)
            return torch.cat([shrinker(torch.tensordot(group, patterns, 1), group @ solving) for group in groups])

        return (
            shrunk(fields, self.register.poses[self.places[some]].field, FIELD_SCALES),
            shrunk(shades, seen.shade - self.marking[self.classes[some]] * seen.lesion, SHADE_SCALES),
            sums.lesion[-count:].clone(),
        )

    def _kinds(
        self, number: int, means: Tensor, personal: Tensor, traits: Tensor, haunts: Tensor
    ) -> list[tuple[Tensor, ...]]:
        """Return for each kind of a class: the class, its traits, its lesion, and what reads a leaning towards it."""
        own, apart = (self.classes == number).nonzero()[:, 0], means[number] - means
        found = find_kinds(personal[own] - personal[own].mean(0) + apart[apart.norm(dim=1).argmax()], self.random)
        kinds: list[tuple[Tensor, ...]] = []
        for kind in found.unique():
            chosen, lesion = own[found == kind], haunts[number]
            if found.any():
                mean = self.register.summed(self.places[chosen], torch.ones(1, len(chosen)) / len(chosen))[1]
                share = self.register.coarse.spots[self.places[chosen]].mean((1, 2, 3, 4)).median()
                lesion = typical_lesion(mean.spots, mean.lesion, float(share))[0]
            reader = F.normalize(personal[chosen].mean(0) - personal[own].mean(0), dim=0) * self.scale
            kinds.append((torch.tensor(number), traits[chosen].mean(0), lesion, reader))
        return kinds
