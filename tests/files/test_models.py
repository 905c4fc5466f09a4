import argparse
import fractions

import numpy as np
import pytest
import torch
from PIL import Image

import zoo
from elsewise import InputError
from elsewise.files.models import open_classifier
from elsewise.files.weights import load_weights


def prefixed(prefix, net):
    return {prefix + name: value for name, value in net.state_dict().items()}


@pytest.mark.parametrize(
    "stored",
    [
        lambda net: net.state_dict(),
        lambda net: prefixed("module.", net),
        lambda net: {"model_state_dict": prefixed("_orig_mod.", net), "epoch": 3},
        lambda net: {
            "state_dict": prefixed("model.", net) | {"loss.weight": torch.ones(3)},
            "pytorch-lightning_version": "2.6.0",
            "hyper_parameters": argparse.Namespace(rate=0.1),
        },
    ],
)
def test_weights_are_found_in_the_usual_checkpoints(stored, net, images, tmp_path):
    torch.save(stored(net), tmp_path / "last.ckpt")
    fresh = zoo.Plain().eval()
    load_weights(fresh, tmp_path / "last.ckpt")
    assert torch.equal(fresh(images), net(images))


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (lambda: zoo.Plain(classes=5).state_dict(), r"another shape: head.weight \(5×72 in the file, 3×72"),
        (lambda: zoo.Residual().state_dict(), "missing from the file: first.0.weight.*not in the network: stem"),
        (lambda: prefixed("model.", zoo.Plain()) | prefixed("ema.", zoo.Plain()), "several copies"),
        (lambda: {"state_dict": zoo.Plain().state_dict(), "rate": fractions.Fraction(1, 3)}, "--trust-pickle"),
    ],
)
def test_weights_that_do_not_match_or_need_trust_are_refused(stored, message, tmp_path):
    torch.save(stored(), tmp_path / "weights.pt")
    with pytest.raises(InputError, match=message):
        load_weights(zoo.Plain(), tmp_path / "weights.pt")


def test_a_trusted_pickle_opens(net, tmp_path):
    torch.save(net, tmp_path / "whole.pt")
    assert torch.equal(
        open_classifier("zoo:Plain", tmp_path / "whole.pt", trust_pickle=True).net.head.bias, net.head.bias
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("net.pt", "does not name"),
        ("absent.py:f", "cannot be imported"),
        ("zoo:absent", "nothing called"),
        ("zoo:blobs", "Give a torch.nn.Module"),
    ],
)
def test_bad_network_names_say_what_is_wrong(spec, message):
    with pytest.raises(InputError, match=message):
        open_classifier(spec)


def test_a_huggingface_model_scores_files_as_its_own_processor_does(tmp_path):
    import transformers

    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], id2label={0: "cat", 1: "dog"})
    net = transformers.ResNetForImageClassification(config).eval()
    net.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 24}, "crop_pct": 0.875,'
        '"image_mean": [0.4, 0.5, 0.3], "image_std": [0.2, 0.3, 0.25]}'
    )
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8))
    picture.save(tmp_path / "a.png")
    classifier = open_classifier(f"hf:{tmp_path}")
    expected = transformers.AutoImageProcessor.from_pretrained(tmp_path)(picture, return_tensors="pt")["pixel_values"]
    torch.testing.assert_close(classifier.preprocess(classifier.load(tmp_path / "a.png")[None]), expected)
    assert classifier.output_names == ["cat", "dog"]
