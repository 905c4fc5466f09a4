"""Install the last commit as a user would, outside the checkout, and run every demo.

    python benchmarks/packaging_check.py FOLDER [STEP ...]

The steps are `wheel`, `extras`, `mri`, each demo's name and `git`, in this order. They share one environment in FOLDER.
Without any, all are run, and the demos once more after `git`. It needs a package index.
"""

import argparse
import json
import re
import socket
import subprocess
import sys
import urllib.request
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DEMOS = {"digits": "maps", "brains": "maps", "credit": "plans", "concepts": "concepts demo"}
# Enough of each file to reach the library that reads it.
INPUTS = {
    "net.py": "from torch import nn\nbuild = lambda: nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(72, 2))",
    "scan.nii": "",
    "rows.csv": "a,b\n1,2\n3,4\n",
    "actions.toml": "",
    "xgboost.json": '{"learner": {}}',
    "lightgbm.txt": "tree\nversion=v4\n",
}
WRITE_THE_REST = """
import numpy, pandas, safetensors.torch, skops.io, net
from sklearn.linear_model import LogisticRegression
numpy.save("images.npy", numpy.random.default_rng(0).random((4, 1, 8, 8), "float32"))
safetensors.torch.save_file(net.build().state_dict(), "net.safetensors")
skops.io.dump(LogisticRegression().fit(pandas.read_csv("rows.csv"), [0, 1]), "model.skops")
"""


def run(folder, program, *arguments, code=0):
    """Run a program of the environment in `folder`, and stop unless it exits with `code`."""
    command = [str(folder / "env" / "bin" / program), *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != code:
        sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def install(folder, *what):
    run(folder, "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", *what)


def wheel(folder):
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "build", "--outdir", "dist", "clone"], cwd=folder, check=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    install(folder, *(folder / "dist").glob("*.whl"))
    run(folder, "pip", "check")


def extras(folder):
    for name, text in INPUTS.items():
        (folder / name).write_text(text)
    run(folder, "python", "-c", WRITE_THE_REST)
    (folder / "empty").mkdir(exist_ok=True)
    network, rows = "net.py:build --weights net.safetensors", "rows.csv --data rows.csv --actions actions.toml --to 1"
    with socket.create_server(("127.0.0.1", 0)) as scheduler:
        for extra, command in [
            ("hf", "inspect hf:empty"),
            ("hf", f"swap {network} images.npy images.npy --match empty --out none"),
            ("mri", f"inspect {network} scan.nii"),
            ("mri", "demo brains --out none"),
            ("xgboost", f"recourse xgboost.json {rows} --out none"),
            ("lightgbm", f"recourse lightgbm.txt {rows} --out none"),
            ("dask", f"recourse model.skops {rows} --out none --dask 127.0.0.1:{scheduler.getsockname()[1]}"),
        ]:
            said = run(folder, "elsewise", *command.split(), code=2).stderr
            if f'pip install "elsewise[{extra}]"' not in said:
                sys.exit(f"elsewise {command} does not say how to install {extra}:\n{said}")


def mri(folder):
    install(folder, "elsewise[mri]")  # As the message says.


def demo(name, folder):
    said = run(folder, "elsewise", "demo", name, "--minutes", 0.1, "--out", name, "--overwrite", "--json")
    if json.loads(said.stdout)["kind"] != DEMOS[name]:
        sys.exit(f"The summary of the {name} demo is of another kind.")
    view(folder, name)


def view(folder, name):
    command = [folder / "env" / "bin" / "elsewise", "view", name, "--no-browser"]
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as viewer:
        try:
            address = re.search(r"http://\S+/", next(line for line in viewer.stdout if "http://" in line))[0]
            for page in ("", "main.js", "niivue.umd.js", "api/about", "files/report.html"):
                fetch(address + page, timeout=60).close()  # Anything but success raises.
        finally:
            viewer.terminate()


def git(folder):
    install(folder, "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}")


if __name__ == "__main__":
    steps = {step.__name__: step for step in (wheel, extras, mri, git)}
    steps |= {name: partial(demo, name) for name in DEMOS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("steps", nargs="*")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for name in given.steps or ["wheel", "extras", "mri", *DEMOS, "git", *DEMOS]:
        steps[name](given.folder)
        print(f"{name}: passed", flush=True)
