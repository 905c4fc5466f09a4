"""ImageNet classifiers on bird photographs, through the command line. Look at the reports that it writes."""

import argparse
from pathlib import Path

from commands import run

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cub20/images/")
    parser.add_argument("--models", nargs="+", default=["microsoft/resnet-50", "google/vit-base-patch16-224"])
    parser.add_argument("--minutes", type=float, default=5)
    given = parser.parse_args()

    out, birds = Path("build/benchmarks"), (given.data / "cub20" / "images").resolve()
    out.mkdir(parents=True, exist_ok=True)
    photographs = sorted(birds.glob("*/*.jpg"))
    unseen = photographs[::100]
    for name, paths in [("unseen", unseen), ("seen", sorted(set(photographs) - set(unseen)))]:
        (out / f"birds-{name}.csv").write_text("\n".join(["path", *map(str, paths)]))
    for model in given.models:
        saved = out / f"birds-{model.split('/')[1]}"
        fit = ["maps", "fit", f"hf:{model}", out / "birds-seen.csv", "--minutes", given.minutes]
        summary, seconds, peak = run(*fit, "--out", f"{saved}.maps", "--overwrite")
        print(
            model, f"fit: {summary['fit']['steps']} steps, {seconds:.0f} s, {peak:.0f} MB", summary["fit"]["held_out"]
        )
        explain = ["maps", "explain", f"hf:{model}", out / "birds-unseen.csv", "--to", "indigo bunting"]
        summary, seconds, peak = run(*explain, "--using", f"{saved}.maps", "--out", saved, "--overwrite")
        print(model, f"explain: {summary['status']}, {seconds:.0f} s, {peak:.0f} MB", flush=True)
