"""Time and peak memory of the command line on a folder of digits, and on ten times as many."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from commands import run

# In a process of its own, since on Linux a child's peak memory starts at its parent's.
PREPARE = """
import sys
from pathlib import Path
from PIL import Image
from common import mnist, trained
from elsewise.datasets.digits import build

data = mnist(Path(sys.argv[1]))
trained("small", build, data, 2000)
for number, image in enumerate(data.train.tensors[0]):
    for count in (600, 6_000, 60_000):
        if number < count:
            Path(sys.argv[2], str(count)).mkdir(exist_ok=True)
            Image.fromarray((image[0] * 255).round().byte().numpy()).save(f"{sys.argv[2]}/{count}/{number}.png")
"""


def help_seconds():
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "elsewise", "--help"], check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mnist/")
    given = parser.parse_args()

    print(f"--help: {statistics.median(help_seconds() for _ in range(9)):.2f} s")
    model = ["elsewise.datasets.digits:build", "--weights", "build/benchmarks/mnist-small.safetensors"]
    with tempfile.TemporaryDirectory() as folder:
        prepare = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}){PREPARE}"
        subprocess.run([sys.executable, "-c", prepare, given.data, folder], check=True)
        for command, counts, options in [
            ("fit", (6_000, 60_000), ["--steps", 300]),
            ("explain", (600, 6_000), ["--using", f"{folder}/fit-60000", "--to", 8]),
            ("evaluate", (600, 6_000), ["--using", f"{folder}/fit-60000"]),
        ]:
            small, large = (
                run("maps", command, *model, f"{folder}/{n}", *options, "--out", f"{folder}/{command}-{n}")[1:]
                for n in counts
            )
            print(
                f"{command}: {counts[0]:,} files {small[0]:.1f} s and {small[1]:.0f} MB; "
                f"for ten times as many, {large[0] / small[0]:.2f} times as long "
                f"and {large[1] / small[1]:.2f} times the memory",
                flush=True,
            )
