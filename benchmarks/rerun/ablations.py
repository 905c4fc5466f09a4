"""The paper's recipe with parts taken away (Tables 2 and S2), or with an encoder trained from scratch."""

from dataclasses import dataclass, replace

from torch import nn

from elsewise.datasets import paper_classifiers
from elsewise.maps.unet import UNet

MAP = ("l1", "l2")
REMOVED = {
    "whole": (),
    "no-target": ("target",),
    "no-class": ("classification",),
    "no-cycle": ("cycle",),
    "no-map": MAP,
    "no-class-no-map": ("classification", *MAP),
    "no-class-no-cycle": ("classification", "cycle"),
    "adversarial-only": ("target", "classification", "cycle", *MAP),
}
SCRATCH = "scratch-encoder"


@dataclass(frozen=True)
class ScratchEncoder:
    """The paper's decoder on an untrained encoder of the classifier's build, which learns along with it."""

    decoder: UNet
    classifier: str  # A name in `paper_classifiers`.

    def build(self, blueprint):
        stages = getattr(paper_classifiers, self.classifier)()[: len(blueprint.taps)]
        return _EncoderDecoder(stages, self.decoder.build(blueprint))


class _EncoderDecoder(nn.Module):
    def __init__(self, stages, decoder):
        super().__init__()
        self.stages, self.decoder = stages, decoder

    def forward(self, images, taps, target, own):
        features = [images]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return self.decoder(images, features[1:], target, own)


def ablated(recipe, name, classifier):
    if name == SCRATCH:
        return replace(recipe, generator=ScratchEncoder(recipe.generator, classifier))
    return recipe.without(*REMOVED[name])
