"""The Python side of everything.py. Each function loads its inputs into memory, and returns the call to time."""

import os
import sys
import time
from pathlib import Path

import numpy as np

import elsewise as ew


def network(folder, factory="xray_network"):
    from safetensors.torch import load_file

    import everything_inputs

    net = getattr(everything_inputs, factory)()
    net.load_state_dict(load_file(folder / "net.safetensors"))
    return net.eval()


def images(folder, name):
    return np.load(folder / f"{name}.npy")


def fit(folder, count, out):
    net, given = network(folder), images(folder, count)
    return lambda: ew.CounterfactualMaps(net).fit(given, steps=10, progress=False)


def explain(folder, count, out):
    maps, given = ew.load(folder / "fitted.maps", network(folder)), images(folder, count)
    return lambda: maps.explain(given, 0)


def decisive(folder, count, out):
    maps, given = ew.load(folder / "fitted.maps", network(folder)), images(folder, count)
    return lambda: maps.decisive(maps.explain(given, 0))


def evaluate(folder, count, out):
    maps, given = ew.load(folder / "fitted.maps", network(folder)), images(folder, count)
    return lambda: ew.evaluate(maps, given, progress=False)


def check(folder, count, out):
    net, given, edited = network(folder), images(folder, count), images(folder, f"edited-{count}")
    return lambda: ew.check(net, given, edited, 0)


def attribute(folder, count, out):
    net, given = network(folder), images(folder, count)
    return lambda: ew.Attribution(net, "integrated_gradients").explain(given)


def swap(folder, count, out):
    net, given, pool = network(folder), images(folder, count), images(folder, "pool")
    return lambda: ew.FeatureSwap(net).explain(given, pool, choose=20)


def concepts(folder, count, out):
    net, given, random = network(folder), images(folder, count), images(folder, "concepts/random")
    examples = {name: images(folder, f"concepts/{name}") for name in ("bright", "flat")}
    return lambda: ew.TCAV(net).fit(examples, random).explain(given)


def regions(folder, count, out):
    maps = ew.load(folder / "fitted.maps", network(folder, "scan_network"))
    return lambda: ew.regions(maps.explain(folder / f"{count}.csv", 0), folder / "atlas.nii.gz", folder / "atlas.tsv")


def prepare(folder, count, out):
    return lambda: ew.prepare_scans(folder / str(count), out, extractor="builtin")


def question(folder, model, rows):
    import pandas as pd

    from elsewise.files.table_models import load_table_model

    data, actions = pd.read_csv(folder / "data.csv"), ew.Actions.from_toml(folder / "actions.toml")
    return (load_table_model(str(folder / f"{model}.skops"), False), data, actions), pd.read_csv(folder / f"{rows}.csv")


def exact(folder, count, out, model="exact"):
    setting, rows = question(folder, model, f"{model}-{count}")
    return lambda: ew.Recourse(*setting).explain(rows, ">50K", progress=False).reasons


def searched(folder, count, out):
    return exact(folder, count, out, "searched")


def audit(folder, count, out):
    setting, rows = question(folder, "exact", f"audit-{count}")
    return lambda: ew.Recourse(*setting).audit(rows, ">50K", by=["sex", "race"], progress=False)


def cpu_seconds():
    return sum(os.times()[:4])


if __name__ == "__main__":
    name, folder, count, out, clock = sys.argv[1:]
    call, now = globals()[name](Path(folder), int(count), out), cpu_seconds if clock == "cpu" else time.perf_counter
    started = now()
    call()
    print(now() - started, flush=True)
    os._exit(0)  # Unloading the libraries would only lengthen the whole run.
