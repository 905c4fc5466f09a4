"""SonoNet-16, its training and the longitudinal test, on a tiny cohort."""

import importlib
import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import torch
from torch import nn

import elsewise as ew
from elsewise.cli import main
from elsewise.datasets.paper_classifiers import SONONET_LAYERS, sononet16
from elsewise.datasets.scan_training import LabelledScans
from elsewise.files.models import open_classifier
from elsewise.files.tables import read_table
from elsewise.maps.blueprint import Blueprint
from elsewise.mri.splits import split_manifest
from elsewise.nets.discovery import find_taps
from stages import STAGES, write_cohort, write_table


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    with pytest.raises(SystemExit, match="0"):
        main(["mri", "train", str(write_cohort(folder)), "--out", str(folder / "net"), "--epochs=20", "--batch=6"])
    return folder / "net"


def volume(path):
    return torch.from_numpy(nibabel.load(path).get_fdata(dtype=np.float32))


def kernels(network):
    return [(c.in_channels, c.out_channels, c.kernel_size[0]) for c in network.modules() if isinstance(c, nn.Conv3d)]


def test_sononet_is_tables_s13_and_s14():
    with torch.device("meta"):
        net = sononet16()
        assert net[:5](torch.empty(2, 1, 96, 114, 96)).shape == (2, 128, 6, 7, 6)
    assert [width for _, width, _ in kernels(net)] == [16] * 2 + [32] * 2 + [64] * 3 + [128] * 6
    assert [tuple(layer.weight.shape) for layer in net.head[1::2]] == [(256, 6 * 7 * 6 * 128), (3, 256)]


def test_on_sononet_at_an_odd_size_paper_adni_is_tables_s15_and_s16():
    size = (33, 38, 35)
    net, scans = sononet16(size).eval(), torch.rand(2, 1, *size)
    taps = find_taps(net, net, scans[0], SONONET_LAYERS)
    assert [(tap.channels, tap.grid[1]) for tap in taps] == [(16, 38), (32, 19), (64, 9), (128, 4), (128, 2)]
    recipe, blueprint = ew.RECIPES["paper-adni"], Blueprint((1, *size), taps, 3)
    generator, critic = recipe.generator.build(blueprint), recipe.critic.build(blueprint)
    assert kernels(generator.tiled) == [(width + 3, width, 3) for width in (128, 64, 32, 16)]
    assert [[pair[:2] for pair in kernels(level)] for level in generator.merged] == [
        [(256, 128), (128, 128), (128, 128)],
        [(192, 64), (64, 64), (64, 64)],
        [(96, 32), (32, 32)],
        [(48, 16), (16, 16)],
    ]
    assert kernels(generator.output) == [(16, 1, 1)]
    levels = [(16, (3, 4)), (32, (3, 4)), (64, (3, 3, 4)), (128, (3, 3, 4)), (256, (3, 3, 4)), (64, (1,))]
    assert [conv[1:] for conv in kernels(critic)] == [(width, side) for width, sides in levels for side in sides]
    with torch.no_grad():
        edited = generator(scans, [net[: n + 1](scans) for n in range(5)], torch.eye(3)[:2], None)
        assert edited.shape == scans.shape and critic(edited, None).shape == (2,)


def test_the_kept_classifier_is_the_best_on_validation_and_its_scores_are_true(trained):
    summary = json.loads((trained / "summary.json").read_text())
    classifier = open_classifier(f"{trained}/net.py:build", trained / "weights.safetensors")
    assert tuple(classifier.classes) == STAGES

    def judged(side):
        rows = [cells for _, cells in read_table(trained / f"{side}.csv", "path")]
        logits = classifier.net.eval()(torch.stack([volume(trained / row["path"])[None] for row in rows])).detach()
        labels = torch.tensor([STAGES.index(row["label"]) for row in rows])
        return float((logits.argmax(1) == labels).float().mean()), float(nn.functional.cross_entropy(logits, labels))

    kept = summary["validation"][summary["kept_epoch"] - 1]
    assert kept["balanced_accuracy"] == max(epoch["balanced_accuracy"] for epoch in summary["validation"])
    assert judged("validation") == pytest.approx((kept["accuracy"], kept["balanced_loss"]), abs=1e-4)
    assert judged("test")[0] == summary["test"]["accuracy"] == 1


def test_batches_are_balanced_and_hold_only_training_scans(trained):
    split = split_manifest(trained / "all.csv")
    uneven = replace(split, entries=tuple(e for e in split.entries if e.side != "train" or e.label != "AD"))
    uneven = replace(uneven, entries=(*uneven.entries, next(e for e in split.on("train") if e.label == "AD")))
    known = {float(volume(e.path)[16, 3, 3]): STAGES.index(e.label) for e in uneven.on("train")}
    scans, labels = LabelledScans(uneven, torch.device("cpu")).draw(90)
    assert labels.bincount().tolist() == [30] * 3
    assert [known[float(scan[0, 16, 3, 3])] for scan in scans] == labels.tolist()


def test_a_truncated_scan_is_named_before_training(trained, tmp_path, cli):
    manifest = write_cohort(tmp_path, each=3)
    (tmp_path / "7-1.nii.gz").write_bytes((tmp_path / "7-1.nii.gz").read_bytes()[:700])
    assert "7-1.nii.gz" in cli("mri", "train", manifest, "--out", tmp_path / "o", bad=True)


def test_the_scores_are_numpys_and_the_background_counts_only_in_the_cosine(benchmark, trained, tmp_path):
    study = benchmark("rerun.adni_study").Study.of(trained, tmp_path)
    drawn = torch.rand(1, 1, 32, 7, 6, generator=torch.Generator().manual_seed(0))
    figures = benchmark("rerun.adni_jobs").score(study, lambda *_: SimpleNamespace(maps=drawn))
    before, after = (volume(trained.parent / f"24-{stage}.nii.gz").numpy() for stage in (2, 1))
    ours, truth, brain = drawn[0, 0].numpy(), after - before, before != 0
    assert len(figures["ncc"]) == 6
    assert figures["ncc"]["AD → MCI"][0] == pytest.approx(np.corrcoef(ours[brain], truth[brain])[0, 1], abs=1e-5)
    cosine = (ours * truth).sum() / np.linalg.norm(ours) / np.linalg.norm(truth)
    assert figures["cosine"]["AD → MCI"][0] == pytest.approx(cosine, abs=1e-5)


def test_the_whole_chain_runs_each_job_once_and_never_claims_to_be_adni(
    benchmark, trained, tmp_path, capsys, monkeypatch
):
    adni, vagan = benchmark("adni"), benchmark("vagan")
    small = replace(vagan.VAGAN, generator=vagan.MapUNet(2), critic=vagan.WassersteinCritic(((2,), (2,))), batch=2)
    monkeypatch.setattr("rerun.adni_jobs.VAGAN_ADNI", small)

    def run(*more):
        adni.main(adni.arguments().parse_args([str(trained), "--out", str(tmp_path), "--steps", "1", *more]))
        return capsys.readouterr().out

    chosen = ["--jobs", "*class-means", "*fast", "*vagan", "*guided*", "ablation-adversarial-only"]
    assert "Job 5 of 5" in run(*chosen) and not run(*chosen)
    text = Path(run("--report").removeprefix("Open ").strip()).read_text("utf-8")
    assert "5 of 14 jobs" in text and "cannot be compared" in text and "| 0.317 / 0.298 | 0.285 / 0.257 |" in text
    means = next(line for line in text.splitlines() if "class-means" in line).split("|")[2:8]
    assert min(map(float, means)) > 0.95
    assert "cannot be compared" not in Path(run("--report", "--adni").removeprefix("Open ").strip()).read_text("utf-8")


def test_other_scans_or_another_split_never_meet_earlier_results(benchmark, tmp_path):
    study, manifest = benchmark("rerun.adni_study").Study, write_cohort(tmp_path, each=4)
    folders = [
        study.of(manifest, tmp_path, **options).folder for options in ({}, {}, {"longitudinal": "1"}, {"epochs": 2})
    ]
    assert len(set(folders)) == 3
    write_table(manifest, [cells for _, cells in read_table(manifest, "path")][:12])
    with pytest.raises(ew.InputError, match="a scan in each stage"):
        study.of(manifest, tmp_path)
