"""Networks whose two halves are known, and the published search on them, one edited grid at a time."""

import copy
from itertools import combinations, permutations

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

WIDTH, CLASSES = 6, 4


class Halved(nn.Module):
    """`head(self, grid, side)` is functional code, and so is the pooling that makes the grid."""

    def __init__(self, head, inputs=WIDTH, dims=2, layers=None):
        super().__init__()
        conv = nn.Conv2d if dims == 2 else nn.Conv3d
        self.first, self.second = conv(1, WIDTH, 3, 1, 1), conv(WIDTH, WIDTH, 3, 1, 1)
        self.fc, self.out, self.gate = nn.Linear(inputs, 8), nn.Linear(8, CLASSES), conv(WIDTH, 1, 1)
        self.norm, self.extra, self.after = nn.BatchNorm1d(8), layers, head
        self.pool = F.max_pool2d if dims == 2 else F.max_pool3d

    def extract(self, x):
        early = self.pool(F.relu(self.first(x)), 2)
        late = self.second(early)
        late += early
        return self.pool(F.relu(late, inplace=True), 2), early.flatten(2).mean(2)

    def head(self, grid, side):
        return self.after(self, grid, side)

    def linear(self, x):
        return self.out(self.norm(self.fc(x)))

    def mlp(self, x):
        return self.out(F.dropout(self.norm(self.fc(x)).relu_(), training=self.training))

    def forward(self, x):
        return self.head(*self.extract(x))


class Tokens(nn.Module):
    """A transformer whose last block, and what follows, are the head."""

    def __init__(self, norm_first=True, extra_last=False, mean=False):
        super().__init__()
        self.patches, self.token = nn.Conv2d(1, 8, 4, 4), nn.Parameter(torch.randn(1, 1, 8))
        self.places, self.extra_last, self.mean = nn.Parameter(0.2 * torch.randn(1, 13, 8)), extra_last, mean
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first) for _ in range(2)
        )
        self.out = nn.Linear(8, CLASSES)

    def joined(self, token, patches):
        return torch.cat([patches, token] if self.extra_last else [token, patches], 1)

    def extract(self, x):
        x = self.joined(self.token.expand(len(x), -1, -1), self.patches(x).flatten(2).transpose(1, 2))
        x = self.blocks[0](x + self.places)
        token, patches = (x[:, -1:], x[:, :-1]) if self.extra_last else (x[:, :1], x[:, 1:])
        return patches.transpose(1, 2).unflatten(2, (3, 4)), token

    def head(self, grid, token):
        patches = grid.flatten(2).transpose(1, 2)
        if self.mean:
            return self.out(patches.mean(1) + token[:, 0])
        return self.out(self.blocks[1](self.joined(token, patches))[:, -1 if self.extra_last else 0])

    def forward(self, x):
        return self.head(*self.extract(x))


class HuggingFaceViT(nn.Module):
    def __init__(self, attention):
        import transformers

        super().__init__()
        config = transformers.ViTConfig(
            image_size=(12, 16), patch_size=4, num_channels=1, hidden_size=8, num_hidden_layers=2, num_labels=CLASSES,
            num_attention_heads=2, intermediate_size=16, initializer_range=0.3, attn_implementation=attention,
        )  # fmt: skip
        self.net = transformers.ViTForImageClassification(config)
        self.out = self.net.classifier

    def extract(self, x):
        tokens = self.net(x, output_hidden_states=True).hidden_states[-2]
        return tokens[:, 1:].transpose(1, 2).unflatten(2, (3, 4)), tokens[:, :1]

    def head(self, grid, token):
        last = [module for module in self.net.modules() if type(module).__name__ == "ViTLayer"][-1]
        tokens = last(torch.cat([token, grid.flatten(2).transpose(1, 2)], 1))
        return self.out(self.net.vit.layernorm(tokens[0] if isinstance(tokens, tuple) else tokens)[:, 0])

    def forward(self, x):
        return self.net(x).logits


def pooled(grid):
    return grid.flatten(2).mean(2)


def attention_pooled(net, grid):
    return (grid.flatten(2) * (3 * net.gate(grid)).flatten(2).softmax(2)).sum(2)


def branching(net, grid, _):
    return torch.cat([net.linear(row if row.sum() > 3 else 0.9 * row) for row in pooled(grid).split(1)])


def nearly_linear(net, grid, _):
    """No image comes near the ceiling, so no test of its values could tell it from a linear head."""
    return net.linear(pooled(grid).clamp(max=1e6))


# Each with the form that its head should be given.
NETS = {
    "pooled": ("linear", lambda: Halved(lambda n, g, _: n.linear(F.adaptive_avg_pool2d(g, 1).flatten(1)))),
    "flattened": ("linear", lambda: Halved(lambda n, g, _: n.linear(g.view(g.size(0), -1)), 12 * WIDTH)),
    "flattened, then tanh": ("linear", lambda: Halved(lambda n, g, _: n.linear((g.flatten(1) / 4).tanh()), 12 * WIDTH)),
    "skip": ("linear", lambda: Halved(lambda n, g, s: n.linear(torch.cat([pooled(g), 0.1 * s], 1)), 2 * WIDTH)),
    "volume": ("linear", lambda: Halved(lambda n, g, _: n.linear(g.flatten(1)), 12 * WIDTH, dims=3)),
    "mean of tokens": ("linear", lambda: Tokens(mean=True)),
    "pooled MLP": ("reducing", lambda: Halved(lambda n, g, _: n.mlp(g.mean((2, 3))))),
    "flattened MLP": ("reducing", lambda: Halved(lambda n, g, _: n.mlp(g.flatten(1)), 12 * WIDTH)),
    "volume MLP": ("reducing", lambda: Halved(lambda n, g, _: n.mlp(pooled(g)), dims=3)),
    "max": ("reducing", lambda: Halved(lambda n, g, _: n.linear(F.adaptive_max_pool2d(g, 1).flatten(1)))),
    "mean and max": (
        "reducing",
        lambda: Halved(lambda n, g, _: n.mlp(torch.cat([pooled(g), g.flatten(2).max(2)[0]], 1)), 2 * WIDTH),
    ),
    "gated by a skip": ("reducing", lambda: Halved(lambda n, g, s: n.linear(pooled(g) * s.sigmoid()))),
    "deviation": ("reducing", lambda: Halved(lambda n, g, _: n.mlp(g.std((2, 3))))),
    "power mean": ("reducing", lambda: Halved(lambda n, g, _: n.linear(g.flatten(2).pow(3).mean(2).pow(1 / 3)))),
    "nearly linear": ("reducing", lambda: Halved(nearly_linear)),
    "class token": ("attention", Tokens),
    "class token last, norm last": ("attention", lambda: Tokens(norm_first=False, extra_last=True)),
    "ViT": ("attention", lambda: HuggingFaceViT("sdpa")),
    "ViT, eager": ("attention", lambda: HuggingFaceViT("eager")),
    "attention pooling": ("attention", lambda: Halved(lambda n, g, _: n.linear(attention_pooled(n, g)))),
    "median": ("other", lambda: Halved(lambda n, g, _: n.mlp(g.flatten(2).median(2)[0] + pooled(g)))),
    "branching": ("unrecorded", lambda: Halved(branching)),
}


@torch.no_grad()
def made(name, count=12, seed=0):
    """Return a network with random weights, whose classes are about as common as each other; and images."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        net = NETS[name][1]().eval()
        shape = (8, 12, 8) if "volume" in name else (12, 16)
        images = torch.randn(count, 1, *shape) * (0.5 + 2 * torch.rand(count, 1, *[1] * len(shape)))
    net.out.weight *= 2 / net(images).std(0)[:, None]
    net.out.bias -= net(images).mean(0)
    return net, images


class Oracle:
    """One image and its distractors, with cells numbered in reading order."""

    @torch.no_grad()
    def __init__(self, net, image, distractors):
        # The head is in float64, so that its rounding cannot break a tie.
        (grid, side), self.net = net.extract(image[None]), copy.deepcopy(net).double()
        self.side = side.double()
        self.grid, self.cells = grid.shape[2:], grid[0].flatten(1).T
        self.sources = torch.cat([net.extract(each[None])[0][0].flatten(1).T for each in distractors])

    @torch.no_grad()
    def logits(self, sets):
        grids = self.cells.repeat(len(sets), 1, 1)
        if sets[0]:
            cells, sources = torch.tensor(sets).unbind(2)
            grids[torch.arange(len(sets))[:, None], cells] = self.sources[sources]
        grids = grids.transpose(1, 2).unflatten(2, self.grid).double().contiguous()
        return self.net.head(grids, self.side.expand(len(sets), *self.side.shape[1:]))

    def greedy(self, target):
        done = []
        while self.logits([done]).argmax() != target:
            cells, sources = {cell for cell, _ in done}, {source for _, source in done}
            left = [(c, s) for c in range(len(self.cells)) for s in range(len(self.sources))]
            if not (left := [(c, s) for c, s in left if c not in cells and s not in sources]):
                return []
            merits = self.logits([[*done, pair] for pair in left]).log_softmax(1)[:, target]
            done.append(left[(merits >= merits.max() - 1e-11).int().argmax()])
        return done

    def fewest(self, target):
        for count in range(1, len(self.cells) + 1):
            sources = list(permutations(range(len(self.sources)), count))
            sets = [list(zip(cells, each)) for cells in combinations(range(len(self.cells)), count) for each in sources]
            if (self.logits(sets).argmax(1) == target).any():
                return count
        return None

    def pairs(self, edits, first=0):
        def number(place):
            return int(np.ravel_multi_index(place, self.grid))

        return [(number(e.cell), number(e.source) + (e.distractor - first) * len(self.cells)) for e in edits]
