"""The manual's Python runs as written, apart from the length of its fits."""

import re
from pathlib import Path

import pytest

from elsewise.datasets.credit import fit_model, load_credit

ROOT = Path(__file__).parent.parent
SNIPPETS = {
    f"{page.name}-{number}": code
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.mark.parametrize("name", SNIPPETS)
def test_snippets_run(name, net, images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"net": net, "images": images}
    if "Recourse" in SNIPPETS[name]:
        data, labels = load_credit()
        model = fit_model(data, labels)
        names |= {"model": model, "data": data, "labels": labels, "rows": data[model.predict(data) == "defaults"][:8]}
    exec(re.sub(r"minutes=\d+", "steps=5", SNIPPETS[name]).replace("steps=600", "steps=80"), names)
    assert len(names.get("plans") or names["answer"]) == 8 and list(tmp_path.glob("*.html"))


def test_the_example_factory_builds(cli):
    summary = cli("inspect", f"{ROOT}/examples/own_network.py:build")
    assert summary["shape"] == [1, 28, 28] and summary["classes"][3] == "three"
