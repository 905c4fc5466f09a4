from types import SimpleNamespace

import pytest
import torch

import elsewise as ew
import zoo


@pytest.fixture(scope="session")
def sets():
    """Each concept is a bright band, which is what makes a class of `net`."""
    images, labels = zoo.blobs(240, seed=1)
    top, bottom = images[labels == 0], images[labels == 2]
    return SimpleNamespace(
        concepts={"top": top[:20], "bottom": bottom[:14]},
        random=zoo.blobs(60, seed=2)[0],
        inputs=top[20:32],
        mixed=images[200:224],
        labels=labels[200:224],
    )


@pytest.fixture(scope="session")
def tcav(shared_net, sets):
    classifier = ew.Classifier(shared_net, classes=["top", "middle", "bottom"])
    return ew.TCAV(classifier).fit(sets.concepts, random=sets.random)


@pytest.fixture
def untrained():
    def build(factory):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return factory().eval()

    return build
