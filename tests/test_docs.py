"""The manual's Python runs as written, apart from the length of its fits."""

import re
import runpy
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


def test_the_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "Run python docs/reference.py"


def test_links_lead_to_pages_and_headings():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    for page in pages:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}, (
                    page.name,
                    anchor,
                )
