import copy
import json

import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import elsewise as ew
import zoo
from elsewise.cli import main


@pytest.fixture(scope="session")
def data():
    return zoo.blobs()


@pytest.fixture(scope="session")
def images(data):
    return data[0]


@pytest.fixture(scope="session")
def shared_net(data):
    return zoo.trained(zoo.Plain, *data)


@pytest.fixture
def net(shared_net):
    return copy.deepcopy(shared_net)


@pytest.fixture(scope="session")
def maps(shared_net, images):
    classifier = ew.Classifier(shared_net, classes=["top", "middle", "bottom"])
    return ew.CounterfactualMaps(classifier).fit(images, steps=300, progress=False)


@pytest.fixture(scope="session")
def project(tmp_path_factory, shared_net, data):
    """A user's folder: net.py, its weights, and pictures in a subfolder for each class."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "net.py").write_text(
        f"import sys\nsys.path.insert(0, {str(zoo.__file__)[:-7]!r})\nimport zoo\n\n"
        "def build():\n    print('building')\n    return zoo.Plain()\n"
    )
    save_file(shared_net.state_dict(), folder / "net.safetensors")
    for number, (image, label) in enumerate(zip(*data)):
        path = folder / "photos" / ["top", "middle", "bottom"][label] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((image[0] * 255).round().to(torch.uint8).numpy()).save(path)
    return folder


@pytest.fixture
def cli(capsys):
    """Run a command. Return its summary if it succeeds, or its one message if the input is `bad`."""

    def run(*arguments, bad=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--json"])
        out, err = capsys.readouterr()
        assert ended.value.code == (2 if bad else 0), err
        if bad:
            assert err.count("Error: ") >= 1 and "Traceback" not in err and not out
            return err[err.index("Error: ") :]
        return json.loads(out)

    return run
