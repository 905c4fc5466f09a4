"""The demo on digits with captions: concepts must follow what each network has come to use."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from elsewise.concepts.explainer import TCAV
from elsewise.datasets import captions
from elsewise.datasets.digits import load_digits
from elsewise.report.concept_pages import chart_settings, write_results
from elsewise.report.pixels import picture
from elsewise.report.rendering import data_uri, render, write_summary_and_page

NOISES = (0.0, 0.3, 1.0)
TARGET, TRAINING_IMAGES, STEPS = 7, 4000, 400
EXAMPLES, OTHERS, INPUTS = 50, 300, 100


def run(folder: Path, minutes: float, seed: int) -> tuple[dict[str, Any], str]:
    digits, labels = load_digits()
    unseen = digits[TRAINING_IMAGES:], labels[TRAINING_IMAGES:]
    concepts, random, inputs = captions.concept_sets(*unseen, TARGET, EXAMPLES, OTHERS, seed)
    networks, tables, lines = [], [], []
    for noise in NOISES:
        print(f"Training a small classifier with {noise:.0%} of its captions drawn at random.", file=sys.stderr)
        steps = min(STEPS, 50 + int(1000 * minutes))
        net = captions.train(digits[:TRAINING_IMAGES], labels[:TRAINING_IMAGES], noise, steps, seed)
        tcav = TCAV(net).fit(concepts, random, seed=seed)
        answer = tcav.explain(inputs[:INPUTS], TARGET)
        both = tcav.compared("picture", "caption").explain(inputs[:INPUTS], TARGET).table
        relative = both.groupby("concept").score.mean().to_dict()
        (own := folder / f"noise-{100 * noise:.0f}").mkdir()
        follows, table = captions.what_decides(net, *unseen), write_results(answer, own)["table"]
        networks.append({"noise": noise, "folder": own.name, "follows": follows, "relative": relative, "table": table})
        tables.append(answer.table)
        means = answer.table.groupby("concept", sort=False)[["score", "effect", "significant"]].mean()
        lines += [
            f"{noise:.0%} of captions at random: it follows the picture {follows['picture']:.0%} of the time, and "
            f"the caption {follows['caption']:.0%}.",
            *(
                f"  {row.Index}: effect {row.effect:+.2f}, {'' if row.significant else 'not '}significant; "
                f"score {row.score:.2f}"
                for row in means.itertuples()
            ),
            f"  against each other, the picture scores {relative['picture']:.2f} and the caption "
            f"{relative['caption']:.2f}",
        ]
    lines.append("A score against random images counts any rise, however small. Rank concepts by their effect.")
    summary = {"kind": "concepts demo", "target": TARGET, "alpha": answer.alpha, "networks": networks}
    examples = {
        name: [data_uri(picture(image)) for image in images[:5]]
        for name, images in (concepts | {"random": random}).items()
    }
    page = render("concepts_demo.html", summary=summary, examples=examples, **chart_settings(pd.concat(tables)))
    write_summary_and_page(folder, summary, page)
    return summary, "\n".join(lines)
