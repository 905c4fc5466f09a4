"""Finding a network's feature taps by running it, with no knowledge of its architecture."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from elsewise.core.errors import InputError, listing
from elsewise.nets.taps import Arrangement, Tap, listening

MOST_EXTRA_TOKENS = 10
_PROBE_SIZE = 2
Grid = tuple[int, ...]


@dataclass(frozen=True)
class _Output:
    module: str
    call: int
    shape: tuple[int, ...]
    node: Any  # Its place in autograd's graph, which shows whether the scores depend on it.
    difference: Tensor | None  # Between the two probe images, for what may be tokens.


def find_taps(
    net: nn.Module, run: Callable[[Tensor], Tensor], image: Tensor, layers: Sequence[str] | None
) -> tuple[Tap, ...]:
    """Return the taps that `layers` names, or else the last features at each resolution, finest first.

    `run` takes a batch to its scores, and `image` is one real input with channels first.
    """
    candidates = possible_taps(net, run, image)
    if layers is not None:
        return tuple(_named(layer, candidates) for layer in dict.fromkeys(layers))
    return spread_taps(net, candidates, tuple(image.shape[1:]))


def spread_taps(net: nn.Module, candidates: Sequence[Tap], size: Grid) -> tuple[Tap, ...]:
    """Return the last of the candidates at each resolution, for images of `size`."""
    modules = dict(net.named_modules())
    levels: dict[int, list[Tap]] = defaultdict(list)
    for tap in candidates:
        levels[round(math.log2(math.prod(size) / math.prod(tap.grid)) / len(size))].append(tap)
    if len(levels) > 1:
        levels.pop(0, None)  # Full resolution costs most, and tells little that the image does not.
    chosen = [taps[-1] for _, taps in sorted(levels.items())]
    if len(chosen) == 1 and chosen[0].arrangement.startswith("tokens"):
        return _spread_over_blocks([tap for tap in candidates if tap.grid == chosen[0].grid], modules)
    return tuple(chosen)


def possible_taps(net: nn.Module, run: Callable[[Tensor], Tensor], image: Tensor) -> list[Tap]:
    """Return every grid of features that a module returns and the scores depend on, in the order of running."""
    return _as_taps(*_listen(net, run, image))


def ancestors(scores: Tensor, without: Any = None) -> set[Any]:
    """Return the nodes of autograd's graph that `scores` depend on, by ways that avoid the node `without`."""
    waiting, reached = [scores.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node is not without and node not in reached:
            reached.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return reached


def _listen(net: nn.Module, run: Callable[[Tensor], Tensor], image: Tensor) -> tuple[list[_Output], Grid]:
    """Return the outputs that the scores depend on, and the size of image that the network works on."""
    probe = torch.stack([image, image])
    # Changing the last corner shows which token is the last patch.
    corner = probe[1, ..., -2:, -2:] if image.ndim == 3 else probe[1, :, -2:, -2:, -2:]
    corner += image.max() - image.min() + 1
    outputs: list[_Output] = []

    def note(name: str, call: int, output: Tensor) -> None:
        difference = None
        if output.ndim == 3 and _PROBE_SIZE in output.shape[:2] and output.is_floating_point():
            difference = output.detach().diff(dim=output.shape.index(_PROBE_SIZE)).abs().sum(2).flatten()
        outputs.append(_Output(name, call, tuple(output.shape), output.grad_fn, difference))

    with torch.enable_grad(), listening(net, [name for name, _ in net.named_modules() if name], note):
        reached = ancestors(run(probe.requires_grad_()))
    return [output for output in outputs if output.node in reached], tuple(image.shape[1:])


def _as_taps(outputs: list[_Output], size: Grid) -> list[Tap]:
    taps: list[Tap] = []
    patches: dict[int, tuple[Grid, int] | None] = {}
    for output in outputs:
        shape, place = output.shape, (output.module, output.call)
        if output.difference is not None:
            count = len(output.difference)
            flattened = bool(taps) and shape[1:] == (taps[-1].channels, math.prod(taps[-1].grid))
            if flattened and taps[-1].arrangement == "channels first" and shape[1] != shape[2]:
                continue
            if count not in patches:
                alike = [o.difference for o in outputs if o.difference is not None and len(o.difference) == count]
                patches[count] = _patch_grid(torch.stack(alike).sum(0), size, [tap.grid for tap in taps])
            if found := patches[count]:
                order: Arrangement = "tokens" if shape[0] == _PROBE_SIZE else "tokens, batch second"
                taps.append(Tap(*place, shape[2], found[0], order, found[1]))
        elif len(shape) == len(size) + 2 and shape[0] == _PROBE_SIZE:
            if patches.get(shape[2]) and shape[2:] not in [tap.grid for tap in taps]:
                continue  # Attention, shaped (N, heads, tokens, ...).
            first, last = shape[2:], shape[1:-1]
            if _distortion(last, size) < min(0.2, _distortion(first, size) - 0.1):
                taps.append(Tap(*place, shape[-1], last, "channels last"))
            else:
                taps.append(Tap(*place, shape[1], first))
    return [tap for tap in taps if math.prod(tap.grid) > 1]


def _distortion(grid: Grid, size: Grid) -> float:
    """Return how far `grid` is from the image's proportions, beyond what rounding explains."""
    least = max(math.log(n / (cells + 0.5)) for n, cells in zip(size, grid))
    most = min(math.log(n / (cells - 0.5)) for n, cells in zip(size, grid))
    return max(0.0, least - most)


def _patch_grid(difference: Tensor, size: Grid, seen: list[Grid]) -> tuple[Grid, int] | None:
    """Return the grid that a run of tokens lies on, and the place of its first patch."""
    count = len(difference)
    even = [tuple(rounded(n / p) for n in size) for p in range(1, max(size)) for rounded in (math.floor, math.ceil)]
    for grid in [*reversed(seen), *even]:
        cells = math.prod(grid)
        if 0 <= count - cells <= min(MOST_EXTRA_TOKENS, cells - 2):
            # Extra tokens come first, unless the changed corner shows that they come last.
            return grid, 0 if difference.argmax() == cells - 1 else count - cells
    return None


def _spread_over_blocks(taps: list[Tap], modules: dict[str, nn.Module]) -> tuple[Tap, ...]:
    """Return an early, a middle and the last block of a network that keeps one resolution."""
    blocks = blocks_among(taps, modules)
    return tuple(dict.fromkeys(blocks[(len(blocks) * third - 1) // 3] for third in (1, 2, 3)))


def blocks_among(taps: list[Tap], modules: dict[str, nn.Module]) -> list[Tap]:
    """Return the outputs of the numbered blocks, or all the taps if there are none."""
    blocks = [t for t in taps if t.module.rsplit(".")[-1].isdigit() and any(modules[t.module].children())]
    depth = min((tap.module.count(".") for tap in blocks), default=0)
    return [tap for tap in blocks if tap.module.count(".") == depth] or taps


def _named(layer: str, candidates: list[Tap]) -> Tap:
    for tap in reversed(candidates):
        if tap.module == layer:
            return tap
    usable = listing(dict.fromkeys(tap.module for tap in candidates), 20)
    raise InputError(
        f"The network has no layer {layer!r} whose output is a grid of features that the scores depend on. "
        f"Leave layers out, or choose from: {usable}."
    )
