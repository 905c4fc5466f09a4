"""The files that everything.py times. No default of Elsewise was tuned on these networks or models."""

import sys
from pathlib import Path

from everything import FEATURES, SIZES

ACTIONS = """frozen = ["age", "race", "sex", "native_country", "marital_status", "relationship"]
increase_only = ["education_num"]
"""


def xray_network():
    from torch import nn

    def unit(before, after):
        return nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)

    return nn.Sequential(*unit(1, 12), *unit(12, 24), nn.Flatten(), nn.Linear(24 * 7 * 7, 2))


def scan_network():
    from elsewise.datasets.brain_classifier import BrainClassifier

    return BrainClassifier(2)


def counts(*names):
    return {size * FEATURES[name].count for name in names for size in SIZES}


def xrays(data, folder):
    """Folders of PNG files, each with the same images in an array file beside it, and fitted maps."""
    import numpy as np
    import torch
    from PIL import Image
    from safetensors.torch import save_file

    import elsewise as ew
    from common import chest_xrays
    from elsewise.datasets.training import train_classifier

    def write(name, images):
        (folder / name).mkdir(parents=True)
        pixels = (images * 255).round().byte().numpy()
        np.save(folder / f"{name}.npy", pixels / np.float32(255))
        for number, image in enumerate(pixels):
            Image.fromarray(image[0]).save(folder / name / f"{number:05}.png")

    known = chest_xrays(data)
    images, labels = known.train.tensors
    net = train_classifier(xray_network, images, labels, 200)
    save_file({name: value.contiguous() for name, value in net.state_dict().items()}, folder / "net.safetensors")
    maps = ew.CounterfactualMaps(net).fit(images, steps=150)
    maps.save(folder / "fitted.maps")
    # Shifted and mirrored test images, so that there are enough, and no two are the same.
    tests = known.test.tensors[0]
    tests = tests[torch.randperm(len(tests), generator=torch.Generator().manual_seed(0))]
    moves = [(down, right) for down in (0, 1, -1) for right in (0, 1, -1)]
    new = torch.cat([each.roll(move, (2, 3)) for move in moves for each in (tests, tests.flip(3))])
    for count in counts(*(name for name, feature in FEATURES.items() if feature.inputs == "xrays")):
        write(str(count), new[:count])
    for count in counts("check"):
        write(f"edited-{count}", maps.explain(new[:count], 0).counterfactuals)
    write("pool", images[::12])
    write("concepts/random", images[1::24])
    write("concepts/bright", images[2::60] ** 0.5)
    write("concepts/flat", images[3::60] / 2 + 0.25)


def scans(data, folder):
    """A simulated cohort, an atlas and fitted maps."""
    import torch
    from safetensors.torch import save_file

    import elsewise as ew
    from elsewise.datasets.brain_classifier import train_brain_classifier
    from elsewise.datasets.brain_files import write_atlas, write_cohort
    from elsewise.datasets.brains import Brains

    brains, stages = Brains("mixed", (28, 32, 28)), torch.arange(40) % 2
    cohort = brains.scans(range(7000, 7040), stages)
    net = train_brain_classifier(cohort, stages, 100)
    save_file({name: value.contiguous() for name, value in net.state_dict().items()}, folder / "net.safetensors")
    manifest = write_cohort(brains, cohort, range(7000, 7040), stages.tolist(), folder / "fitted.csv")
    ew.CounterfactualMaps(net).fit(manifest, minutes=0.5).save(folder / "fitted.maps")
    write_atlas(brains, folder)
    for count in counts("regions"):
        subjects, ill = range(8000, 8000 + count), [1] * count
        write_cohort(brains, brains.scans(subjects, ill), subjects, ill, folder / f"{count}.csv")


def heads(data, folder):
    """Raw scans: the Colin27 head at 2 mm, in other poses and with other noise."""
    import nibabel as nib
    import numpy as np

    head = nib.load(data / "colin27_aal" / "ch2.nii.gz").slicer[::2, ::2, ::2]
    for count in counts("prepare"):
        (folder / str(count)).mkdir()
        for seed in range(count):
            random = np.random.default_rng(seed)
            pose = nib.affines.from_matvec(nib.eulerangles.euler2mat(*random.normal(0, 0.1, 3)), random.normal(0, 9, 3))
            values = np.abs(head.get_fdata() + random.normal(0, 2, head.shape)).astype(np.int16)
            nib.save(nib.Nifti1Image(values, pose @ head.affine), folder / str(count) / f"{seed}.nii.gz")


def tables(data, folder):
    """Two Pipelines on Adult, the people whom each refuses, and applicants of either kind."""
    import pandas as pd
    import skops.io
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    import elsewise as ew

    train, test = (
        pd.read_csv(data / "adult" / f"adult_{split}.csv.gz").dropna().drop(columns=["fnlwgt", "education"])
        for split in ("train", "test")
    )
    labels, people = train.pop("income"), test.drop(columns="income")
    train.to_csv(folder / "data.csv", index=False)
    (folder / "actions.toml").write_text(ACTIONS)
    numbers = list(train.select_dtypes("number"))
    heads = {
        "exact": LogisticRegression(C=0.3),
        "searched": MLPClassifier((24,), learning_rate_init=0.01, tol=0.01, n_iter_no_change=2, random_state=0),
    }
    for name, head in heads.items():
        coder = make_column_transformer((StandardScaler(), numbers), remainder=OneHotEncoder(handle_unknown="ignore"))
        model = make_pipeline(coder, head).fit(train, labels)
        skops.io.dump(model, folder / f"{name}.skops")
        refused = people[model.predict(people) == "<=50K"]
        for count in counts(name) | {1}:
            refused[:count].to_csv(folder / f"{name}-{count}.csv", index=False)
        # The first use compiles, which no timing should include.
        ew.Recourse(model, train, ew.Actions.from_toml(folder / "actions.toml")).explain(refused[:1], ">50K")
    for count in counts("audit"):
        people[:count].to_csv(folder / f"audit-{count}.csv", index=False)


if __name__ == "__main__":
    kind, data, folder = sys.argv[1:]
    globals()[kind](Path(data), Path(folder))
