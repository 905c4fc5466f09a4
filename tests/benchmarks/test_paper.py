import importlib
import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from elsewise.datasets import shapes
from elsewise.maps.blueprint import Blueprint
from elsewise.metrics.correlation import ncc


@pytest.fixture
def benchmark(monkeypatch, tmp_path):
    """Import a module of benchmarks/, with its cache in an empty folder."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    monkeypatch.chdir(tmp_path)
    return importlib.import_module


def test_vagan_learns_one_direction_on_the_trainer(benchmark, net, data):
    vagan, (images, labels) = benchmark("vagan"), data
    small = replace(vagan.VAGAN, generator=vagan.MapUNet(8), critic=vagan.WassersteinCritic(((16,), (32,))), batch=8)
    maps = vagan.fit_vagan(net, images, labels, 0, 2, replace(small, rate=4e-3), steps=300, progress=False)
    answer = maps.explain(images[::3], 2)
    truth = (images[2::3].mean(0) - images[::3].mean(0)).expand_as(answer.maps)
    assert maps.targets == (2,) and ncc(answer.maps, truth).mean() > 0.7


@pytest.mark.parametrize(("by_column", "norm"), [(True, 3 * 4**0.5), (False, 3 * 36**0.5)])
def test_vagans_penalty_on_a_linear_critic(benchmark, by_column, norm):
    critic = benchmark("vagan").WassersteinCritic((), by_column).build(Blueprint((1, 4, 9), (), 2))
    nn.init.constant_(critic.body[0].weight, 3 * 36)  # A slope of 3 at each of 36 pixels.
    real, fake = torch.ones(2, 1, 4, 9), torch.zeros(2, 1, 4, 9)
    expected = -2 * 3 * 36 + 10 * (norm - 1) ** 2
    assert critic.telling_loss(real, None, fake, None).tolist() == pytest.approx([expected] * 2)


def test_true_maps_score_perfectly_and_do_not_lean(benchmark):
    scoring = benchmark("rerun.scoring")
    test = shapes.RenderedShapes().pixels(shapes.every_hue(*shapes.split_scenes(4))).unflatten(0, (4, 4))

    def scored(shift):
        def ask(images, target):
            return SimpleNamespace(maps=test[:, target] / 255 - images + shift)

        return scoring.score(SimpleNamespace(test=test), ask, scoring.DIRECTIONS)

    true, raised = scored(0), scored(2 / 255)
    assert list(true["ncc"].values()) == list(raised["ncc"].values()) == pytest.approx([1] * 12)
    assert [true[key] for key in ("off_object", "mean", "mode", "rising_share")] == pytest.approx(
        [0, 0, 0, 0.5], abs=1e-6
    )
    assert [raised["mean"], raised["mode"]] == pytest.approx([2 / 255] * 2, abs=1e-6) and raised["off_object"] > 0


def test_the_command_runs_a_job_once_and_reports_it(benchmark, capsys):
    paper = benchmark("paper")

    def run(*more):
        paper.main(paper.arguments().parse_args(["no-data", "--smoke", "--minutes", "0.01", "--seeds", "4", *more]))
        return capsys.readouterr().out

    assert "Job 1 of 1" in run("--jobs", "ablation-scratch*")
    assert not run("--jobs", "ablation-scratch*")
    results = Path(run("--report").removeprefix("Open ").strip())
    (kept,) = results.parent.glob("ablation-scratch-encoder-0.003min-seed0/figures.json")
    measured = json.loads(kept.read_text("utf-8"))["ncc"]["red → blue"]
    assert f"| `scratch-encoder` | {measured:.3f} |" in results.read_text("utf-8")
    assert "not run" in results.read_text("utf-8")
