"""What each process of test_team.py does. It leaves its findings in the folder that it is given."""

import os
import runpy
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
from torch.utils.data import Dataset

import elsewise as ew
import zoo
from elsewise.maps import fitting, learners
from elsewise.maps.budget import Budget
from elsewise.maps.critics import PaperCritic
from elsewise.nets.team import joined_team

# Adam makes a full step of any gradient, also of the mere rounding error that a bias before a batch norm gets.
# With a large epsilon a step grows with its gradient, so that a wrong scale shows too.
ADAM = torch.optim.Adam
PAPER = replace(ew.RECIPES["paper-adni"], critic=PaperCritic((4, 8), (1, 1), "batch", pooled=True))
CASES = {
    "fast": (ew.RECIPES["fast"], (1, 16, 16)),
    "volumes": (replace(ew.RECIPES["fast"], batch=5), (1, 9, 8, 7)),
    "paper": (PAPER, (1, 16, 16)),
}


def problem(shape=(1, 16, 16)):
    images, labels = zoo.blobs(61, shape)
    return zoo.trained(lambda: zoo.Plain(dims=len(shape) - 1), images, labels, 15), images


def aligned():
    """Balls of one anatomy, of which every other has a dark patch on one side."""
    random, ill = torch.Generator().manual_seed(0), torch.arange(25) % 2
    radius = torch.stack(torch.meshgrid(*[torch.linspace(-1, 1, 14)] * 3, indexing="ij")).norm(dim=0)
    scans = (radius < 0.85) * (0.8 + 0.02 * torch.randn(len(ill), 1, *radius.shape, generator=random))
    scans[ill == 1, :, 3:7, 5:9, 5:9] -= 0.5
    net = torch.nn.Sequential(torch.nn.Conv3d(1, 1, 2, 2), torch.nn.Flatten(), torch.nn.Linear(7**3, 2))
    with torch.no_grad():
        for values in net.parameters():
            values.zero_()
        net[0].weight += 1 / 8
        net[2].weight[0].view(7, 7, 7)[2, 3, 3], net[2].bias[1] = 10, 5.5
    return net, scans


def measured():
    net, scans = aligned()
    maps = ew.CounterfactualMaps(net, device="cpu").fit(scans, steps=2, progress=False)
    return maps.fitted.record, maps.explain(scans[:2], [1, 0]).maps


def fitted(net, images, recipe="fast", **options):
    """Fit in float32, and return all that training changed."""
    with (
        mock.patch("elsewise.maps.learners.has_fast_bf16", return_value=False),
        mock.patch("elsewise.nets.network.has_fast_bf16", return_value=False),
        mock.patch("torch.optim.Adam", lambda *given, **named: ADAM(*given, eps=0.1, **named)),
        mock.patch.object(learners.Learners, "state", autospec=True, side_effect=learners.Learners.state) as state,
    ):
        maps = ew.CounterfactualMaps(net, recipe, "cpu").fit(images, progress=False, **options)
    return maps, learners.plain_copies(state.call_args.args[0].networks.state_dict())


class Watched(Dataset):
    def __init__(self, images, pause=0.0):
        self.images, self.pause, self.read = images, pause, set()

    def __len__(self):
        return len(self.images)

    def __getitem__(self, row):
        self.read.add(row)
        time.sleep(self.pause)
        return self.images[row], row % 3


def outcome(work):
    try:
        work()
    except BaseException as error:
        return f"{type(error).__name__}: {error}"


def in_step(number, happen):
    learn = learners.Learners.learn

    def learning(self, batch, step, done, rate):
        if step == number:
            happen()
        learn(self, batch, step, done, rate)

    return mock.patch.object(learners.Learners, "learn", learning)


def main(folder, rank):
    found = {name: fitted(*problem(shape), recipe, steps=6)[1] for name, (recipe, shape) in CASES.items()}
    found["measured"] = measured()
    net, images = problem()

    with joined_team("cpu") as team:
        found["shares"] = team.everyones([row**2 for row in team.share(range(5))])
        found["long"] = team.agreed(torch.full((2**19,), rank + 1.0)).sum()

    # One process is slow to read, and its clock is ahead.
    many, make_pool = Watched(zoo.blobs(6000)[0], 1e-4 * rank), fitting.make_pool

    def noting(*given):
        found["read"] = len(many.read)
        return make_pool(*given)

    with (
        mock.patch.object(fitting, "make_pool", noting),
        mock.patch.object(Budget, "seconds", property(lambda self: time.monotonic() - self.started + 20 * rank)),
    ):
        maps, found["timed"] = fitted(net, many, minutes=0.02)
    found["record"] = maps.fitted.record
    maps.save(folder / f"saved-{rank}")

    with in_step(3, lambda: rank and os.kill(os.getpid(), signal.SIGINT)):
        found["stopped"] = outcome(lambda: fitted(net, images, steps=6, checkpoint=folder / f"checkpoint-{rank}"))
    with in_step(0, lambda: 1 / 0):
        found["resumed"] = fitted(net, images, steps=6, checkpoint=folder / f"checkpoint-{rank}")[1]

    with in_step(2, lambda: 1 / (1 - rank)):
        found["failed"] = outcome(lambda: fitted(net, images, steps=6))
    found["unlike"] = outcome(lambda: fitted(net, images[rank::2], steps=6))
    if rank:
        found["apart"] = fitted(net, images, steps=1, together=False)[0].fitted.record["processes"]
    dist.barrier()
    torch.save(found, folder / f"{rank}.pt")


if __name__ == "__main__":
    main(Path(sys.argv.pop(1)), int(os.environ["RANK"]))
    runpy.run_module("elsewise", run_name="__main__")  # The other arguments are a command.
