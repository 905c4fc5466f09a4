import pytest
import torch

import elsewise as ew
import zoo
from phantoms import PLACES, Staging, ball, heads

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("shape", [(1, 16, 16), (1, 12, 10, 9)])
def test_a_gpu_fit_repeats_and_opens_on_the_cpu(shape, tmp_path):
    images, labels = zoo.blobs(96, shape)
    net = zoo.trained(lambda: zoo.Plain(dims=len(shape) - 1), images, labels)
    mean = torch.zeros(1, *[1] * (len(shape) - 1))
    classifier = ew.Classifier(net, preprocess=lambda batch: batch - mean)  # Its mean stays on the CPU.
    first, second = (ew.CounterfactualMaps(classifier).fit(images, steps=60) for _ in range(2))
    answer = first.explain(images[:9], 1)
    assert first.fitted.record["device"] == "cuda" and net.head.weight.device.type == "cpu"
    assert answer.validity == 1 and torch.equal(answer.maps, second.explain(images[:9], 1).maps)
    first.save(tmp_path / "m")
    on_cpu = ew.load(tmp_path / "m", classifier, device="cpu").explain(images[:9], 1)
    torch.testing.assert_close(on_cpu.maps, answer.maps, atol=1.01 / 255, rtol=0)


def test_a_network_and_images_on_the_gpu_stay_there(net, images):
    answer = ew.CounterfactualMaps(net.cuda()).fit(images.cuda(), steps=60).explain(images[:9].cuda(), 1)
    assert answer.validity == 1 and net.head.weight.is_cuda


def test_a_network_that_runs_only_on_the_cpu_is_left_there(net, images):
    with pytest.warns(UserWarning, match="the CPU is used"):
        maps = ew.CounterfactualMaps(zoo.Wrapped(net, lambda scores: scores + torch.zeros(3))).fit(images, steps=2)
    assert maps.fitted.record["device"] == "cpu"


def test_decisive_parts_masks_and_the_check_run_on_the_gpu(net, images):
    maps = ew.CounterfactualMaps(net).fit(images, steps=100)
    free = torch.arange(16).expand(16, -1) > 0
    parts = maps.decisive(maps.explain(images[:9], 1, within=free), within=free.T)
    assert parts.validity == 1 and not parts.maps[..., 0].any() and not parts.maps[..., 0, :].any()
    assert ew.check(maps, images[:9], parts.counterfactuals, 1).status == parts.status


def test_aligned_volumes_are_measured_on_the_gpu_as_on_the_cpu():
    scans, new = heads(range(40), hollow=lambda subject: 2 * (subject % 2)), heads(range(100, 104), hollow=2)
    net = Staging(ball(PLACES, (0, 0, 0), 0.42), [scans[::2], scans[1::2]])
    fits = [ew.CounterfactualMaps(net, device=device).fit(scans, steps=1) for device in ("cuda", "cpu")]
    on_gpu, on_cpu = (maps.explain(new, 0).maps for maps in fits)
    assert fits[0].fitted.record["measured"] and (on_gpu - on_cpu).norm() < 0.05 * on_cpu.norm()
    assert fits[0].refits(scans, 1)[0].explain(new, 0).validity == 1
