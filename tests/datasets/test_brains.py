import pytest
import torch

from elsewise.datasets.anatomy import Anatomy
from elsewise.datasets.brains import DISEASES, Brains
from elsewise.files.scans import read_scan

SMALL = (20, 24, 20)


@pytest.fixture(scope="module")
def anatomy():
    return Anatomy.mni152()


@pytest.mark.parametrize("disease", DISEASES)
def test_a_subject_keeps_its_anatomy_and_loses_tissue(anatomy, disease):
    brains = Brains(disease, SMALL, anatomy)
    last = len(brains.classes) - 1
    healthy, again, ill, other = brains.scans([1, 1, 1, 2], [0, 0, last, 0], noisy=False)
    assert torch.equal(healthy, again)
    assert 0 < (ill - healthy).abs().mean() < (other - healthy).abs().mean()
    assert (ill - healthy).min() < -0.1


def test_the_affine_and_the_atlas_put_things_where_mni152_has_them(anatomy):
    brains = Brains("staged", SMALL, anatomy)
    labels, names = brains.atlas()
    label = next(label for label, name in names.items() if name == "left hippocampus")
    centre = brains.affine @ [*(labels == label).nonzero().float().mean(0).tolist(), 1]
    assert centre[:3] == pytest.approx([-27, -21, -15], abs=4)


def test_the_demo_gives_scans_regions_with_intervals_and_paths(cli, tmp_path):
    summary = cli("demo", "brains", "--minutes", "0", "--out", tmp_path / "demo")
    assert summary["count"] == 3 and summary["regions"] and summary["paths"]
    first = summary["answers"][0]
    scan, drawn = (read_scan(tmp_path / "demo" / name) for name in (f"scans/{first['name']}.nii.gz", first["map"]))
    assert scan.grid.shape == drawn.grid.shape and scan.affine == pytest.approx(drawn.affine)
    assert "simulated" in (tmp_path / "demo" / "report.html").read_text("utf-8")
