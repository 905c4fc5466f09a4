"""One pass of a batch through the network, for all layers at once. Only their features outlive it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from elsewise.concepts.layers import Layer
from elsewise.concepts.logits import Logits
from elsewise.core.errors import InputError
from elsewise.nets.context import Context
from elsewise.nets.network import Network
from elsewise.nets.taps import listening

MOST_IN_BATCH = 64  # A larger batch is no quicker, and its graph takes more memory.
_CURE = "Name other layers with layers= (--layers)."


def batch_size(network: Network) -> int:
    return min(network.batch_size, MOST_IN_BATCH)


class Pass:
    """The scores and features of a batch; and if it is `traced`, the gradients at those features."""

    def __init__(self, network: Network, layers: Sequence[Layer], batch: Tensor, context: Context, traced: bool):
        self._layers, self._count, self._device = layers, len(batch), network.device
        self._rows = np.arange(max(len(batch), 1 + network.anatomy.needs_pairs)) % len(batch)
        wanted = {(layer.module, layer.call): layer for layer in layers}
        features: dict[Layer, Tensor] = {}
        self._nudges: dict[Layer, Tensor] = {}

        def keep(name: str, call: int, output: Tensor) -> Tensor | None:
            if (layer := wanted.get((name, call))) is None:
                return None
            features[layer] = self._features(layer, output)
            if not traced:
                return None
            # The gradient at an added zero is that at the output, even if an in-place ReLU then overwrites it.
            self._nudges[layer] = output.new_zeros(()).expand_as(output).requires_grad_()
            return output + self._nudges[layer]

        with torch.set_grad_enabled(traced):
            with listening(network.classifier.net, [layer.module for layer in layers], keep):
                scores = network.scores(batch[self._rows], context[self._rows])
            self.logits = Logits(scores, network.reading)
        if missing := [layer.name for layer in layers if layer not in features]:
            raise InputError(f"The network did not run its layer {missing[0]!r} for these images. {_CURE}")
        self.scores = scores.detach()[: self._count].cpu()
        self.features = [features[layer] for layer in layers]

    def gradients(self, target: Tensor) -> list[Tensor]:
        """Return for each layer the gradient of each image's logit for its `target`, as features."""
        nudges = [self._nudges[layer] for layer in self._layers]
        features = []
        for layer, gradient in zip(self._layers, self.logits.gradients(target[self._rows].to(self._device), nudges)):
            if gradient is None:
                raise InputError(f"No gradient reaches the output of the layer {layer.name!r}. {_CURE}")
            features.append(self._features(layer, gradient))
        return features

    def _features(self, layer: Layer, values: Tensor) -> Tensor:
        if values.numel() != len(self._rows) * np.prod(layer.shape):
            raise InputError(f"The size of the layer {layer.name!r} depends on the images. {_CURE}")
        # A squeeze() drops the axis of a batch of one.
        values = values.detach() if layer.tap else values.detach().reshape(len(self._rows), -1)
        return layer.features(values)[: self._count].cpu()
