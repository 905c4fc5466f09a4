"""Concepts on photographs: zebras and textures, the time beside captum's, and memory."""

import argparse
import resource
import tempfile
import time
import warnings
from pathlib import Path

import torch
from captum.concept import TCAV, Concept

import elsewise as ew
from common import CACHE, show
from elsewise.files.huggingface import huggingface_classifier

TEXTURES = ("striped", "banded", "zigzagged", "dotted")
ZEBRA = 340


def files(given, name, count):
    return sorted((given.data / "tcav" / name).glob("*.jpg"))[given.skip :][:count]


def fitted(given, classifier):
    """Fit once, since each image takes up to half a second."""
    folder = (
        CACHE / f"{given.model.split('/')[-1]}-{given.method}-{given.skip}-{given.examples}-{given.random}.concepts"
    )
    if not folder.exists():
        concepts = {name: files(given, name, given.examples) for name in TEXTURES}
        ew.TCAV(classifier, method=given.method).fit(concepts, files(given, "random", given.random)).save(folder)
    return ew.load(folder, classifier)


def zebras(given, classifier):
    tcav = fitted(given, classifier)
    answer = (tcav.compared() if given.relative else tcav).explain(files(given, "zebra", given.inputs), ZEBRA)
    print(
        answer.table.pivot_table(["score", "effect", "significant"], "concept", "layer", sort=False).round(2).to_csv()
    )
    print(answer.table.groupby("concept")[["score", "effect", "accuracy"]].mean().round(2))
    ew.report(answer, CACHE / "zebras.html", overwrite=True)


def memory(given, classifier):
    """The process's peak after some inputs, and after ten times as many."""
    tcav, peaks = fitted(given, classifier), {}
    for count in (given.inputs, 10 * given.inputs):
        started = time.process_time()
        tcav.explain(files(given, "zebra", count), ZEBRA)
        peaks[f"seconds for {count}"] = time.process_time() - started
        peaks[f"peak MB after {count}"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    show("memory", peaks)


class Logits(torch.nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, images):
        return self.net(images).logits


def beside_captum(given, classifier):
    """CPU seconds on the same tensors and layers. captum gets the random images as sets."""
    net, count = Logits(classifier.net).eval(), given.examples

    def read(name, number):
        return classifier.preprocess(torch.stack([classifier.load(path) for path in files(given, name, number)]))

    concepts = {name: read(name, count) for name in ("striped", "banded", "dotted")}
    random, inputs = read("random", given.random), read("zebra", given.inputs)
    started = time.process_time()
    tcav = ew.TCAV(net, given.layers, pooling=given.pooling).fit(concepts, random)
    answer = tcav.explain(inputs, ZEBRA)
    ours = time.process_time() - started

    sets = [*concepts.values(), *random.split(count)]
    theirs = [Concept(number, f"set{number}", each.split(5)) for number, each in enumerate(sets)]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        started = time.process_time()
        peer = TCAV(net, tcav.layers, save_path=folder)
        peer.interpret(inputs, [[concept, other] for concept in theirs[:3] for other in theirs[3:]], ZEBRA)
        seconds = time.process_time() - started
    # captum's gradients at the last of the layers, along our vectors.
    gradients = peer.layer_attr_method.attribute(inputs[:5], target=ZEBRA).flatten(1)
    expected = gradients @ torch.stack([tcav.vector(name, tcav.layers[-1]).flatten() for name in concepts]).T
    error = float((answer.sensitivities[:5, :, -1] - expected).norm() / expected.norm())
    show(
        "beside captum", {"ours": ours, "captum": seconds, "ratio": seconds / ours, "error in millionths": 1e6 * error}
    )


PARTS = {"zebras": zebras, "memory": memory, "captum": beside_captum}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that holds tcav/.")
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--model", default="microsoft/resnet-50")
    parser.add_argument("--method", default="means")
    parser.add_argument("--pooling", default="auto")
    parser.add_argument("--layers", nargs="+")
    parser.add_argument("--relative", action="store_true", help="Test each texture against the others.")
    parser.add_argument("--examples", type=int, default=40)
    parser.add_argument("--random", type=int, default=100)
    parser.add_argument("--inputs", type=int, default=40)
    parser.add_argument("--skip", type=int, default=0, help="Leave out the first files of each folder.")
    given = parser.parse_args()
    PARTS[given.part](given, huggingface_classifier(given.model))
