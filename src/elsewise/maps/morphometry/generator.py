"""The generator for aligned volumes. All that it holds is a mean or a median over several subjects."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elsewise.maps.morphometry.fields import chained, inverse, moved, sampled
from elsewise.maps.morphometry.norms import Norms, Reading
from elsewise.maps.morphometry.registration import Pose
from elsewise.maps.resampling import resize


@dataclass(frozen=True)
class Differences:
    """How the classes differ, in the template's space. A pair of classes is indexed by source, and then target."""

    # A change of shape and one of shade for each class, and then for each trait.
    fields: Tensor
    shades: Tensor
    levels: Tensor  # The logarithm of how bright each class is as a whole.
    outlines: Tensor  # Each class's mean.
    readers: Tensor  # From an outline to its traits.
    centres: Tensor  # Each class's mean traits.
    goes: Tensor  # For each pair, the share of the subject's own traits that goes,
    comes: Tensor  # and that of a new kind's that comes.
    excess: Tensor  # For each pair, the share of the subject's lesions that goes.
    haunts: Tensor  # Each class's mean lesion.
    # The kinds of patient that each class falls into.
    kind_classes: Tensor
    kind_traits: Tensor
    kind_lesions: Tensor
    kind_readers: Tensor


class MorphGenerator(nn.Module):
    """Bends a scan onto the template, gives it the target's shape, shade and lesions, and bends that change back.

    A target's weight is the share of the way to it, and may be more than one.
    """

    def __init__(self, norms: Norms, differences: Differences) -> None:
        super().__init__()
        self.norms = norms
        for name, values in vars(differences).items():
            self.register_buffer(name, values, persistent=False)

    @classmethod
    def from_stored(cls, tensors: dict[str, Tensor]) -> Self:
        norms, differences = ([tensors[field.name] for field in fields(kind)] for kind in (Norms, Differences))
        return cls(Norms(*norms), Differences(*differences))

    def state_dict(self, *_: Any, **__: Any) -> Any:
        return {field.name: getattr(self.norms, field.name) for field in fields(Norms)} | dict(self.named_buffers())

    def forward(self, images: Tensor, taps: Sequence[Tensor], target: Tensor, own: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            self.norms = self.norms.to(images.device)
            pose, own = self.norms.registrar.recalled(images), own.argmax(1)
            to_classes = target - target.sum(1, keepdim=True) * F.one_hot(own, target.shape[1])
            change = self._change(pose, self.norms.read(images, pose), target, own, to_classes)
            level = pose.level * torch.tensordot(to_classes, self.get_buffer("levels"), 1).exp()
            return pose.floor + level * self._drawn(pose.evened(images), pose, *change)

    def _change(
        self, pose: Pose, reading: Reading, target: Tensor, own: Tensor, to_classes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the change of shape, that of shade, and how far each voxel is healed."""
        known, norms = Differences(**dict(self.named_buffers())), self.norms
        shade, lesion = norms.coarse(reading.shade), norms.coarse(reading.lesion)
        sound = norms.outline(pose.field, shade - known.excess[own].amax(1, keepdim=True) * lesion)
        traits = sound.flatten(1) @ known.readers.T - known.centres[own]
        # Of each class, the kind that the subject leans towards already.
        leaning = (norms.outline(pose.field, shade).flatten(1) - known.outlines[own]) @ known.kind_readers.T
        of_class = known.kind_classes == torch.arange(target.shape[1], device=own.device)[:, None]
        kinds = leaning[:, None].masked_fill(~of_class, -torch.inf).argmax(2)

        # A stronger edit goes further along the classes' difference, but can take a trait or a lesion away only once.
        once = target / target.sum(1, keepdim=True).clamp(min=1)
        gained = (target[..., None] * known.comes[own] * known.kind_traits[kinds]).sum(1)
        lost = (once[..., None] * known.goes[own]).sum(1) * traits
        amounts = torch.cat([to_classes, gained - lost], 1)
        field, shade = (torch.tensordot(amounts, patterns, 1) for patterns in (known.fields, known.shades))

        def shares(weights: Tensor, excess: Tensor) -> Tensor:
            return resize(weights[..., None, None, None] * excess, norms.working)[:, :, None]

        # Where lesions come or go, a class's mean lesion gives way to one that a subject could have.
        shade = shade + shares(target, known.excess[own]).sum(1) * known.haunts[own]
        struck = shares(target, known.excess.transpose(0, 1)[own]) * (known.kind_lesions[kinds] - known.haunts)
        return field, shade + struck.sum(1), shares(once, known.excess[own]).sum(1) * reading.spots

    def _drawn(self, images: Tensor, pose: Pose, field: Tensor, shade: Tensor, healed: Tensor) -> Tensor:
        size, portrait = images.shape[2:], self.norms.portrait
        back, onwards = inverse(pose.field), inverse(pose.field + field)
        gain = resize(sampled(pose.gain, back), size)
        normal = gain * sampled(portrait, back, size)
        images = images.lerp(normal, sampled(healed, back, size))
        motion, shade = -sampled(field, onwards), gain * sampled(shade, onwards, size)
        if portrait.shape[2:] == size:
            return moved(images, motion) + shade
        # Large voxels hide where an edge lies within them. The portrait knows, so it moves what is normal.
        shifted = gain * sampled(portrait, chained(resize(motion, size), resize(back, size)), size)
        return shifted + moved(images - normal, motion) + shade
