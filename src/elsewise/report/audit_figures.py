"""The plots of an audit: approval, recourse and cost, with a line for each group."""

import io
import warnings
from typing import Any

import numpy as np

from elsewise.report.rendering import NEGATIVE, POSITIVE, inlined

MOST_GROUPS_DRAWN = 25
_LONGEST_LABEL = 32
_BLUE, _ORANGE = (tuple(np.divide(colour, 255)) for colour in (NEGATIVE, POSITIVE))
_STYLE = {
    "svg.fonttype": "none",  # The browser draws the text, so that names in any script can be read.
    "svg.hashsalt": "audit",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
}


def groups_figure(groups: list[dict[str, Any]]) -> str:
    """Return the plots of the largest groups, in their order, as a data URI."""
    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    largest = np.argsort([-group["people"] for group in groups], kind="stable")[:MOST_GROUPS_DRAWN]
    groups, picture = [groups[place] for place in np.sort(largest)], io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(11.5, 0.75 + 0.32 * len(groups)), layout="constrained")
        panels = figure.subplots(1, 3, sharey=True)
        for place, group in enumerate(groups):
            _draw(panels, place, {name: np.nan if value is None else value for name, value in group.items()})
        for panel, title in zip(panels, ("Approved", "Refused who have recourse", "Cost of a plan")):
            panel.set_title(title)
            panel.grid(axis="x", color="0.9")
            panel.set_axisbelow(True)
        for panel in panels[:2]:
            panel.set_xlim(-0.03, 1.03)
            panel.xaxis.set_major_formatter(PercentFormatter(1))
        panels[2].set_xlim(left=0)
        panels[0].set_yticks(range(len(groups)), [_label(group["group"]) for group in groups])
        panels[0].set_ylim(len(groups) - 0.4, -0.6)
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return inlined(picture.getvalue(), "image/svg+xml")


def _draw(panels: Any, place: int, group: dict[str, Any]) -> None:
    def span(panel: Any, low: str, high: str, **looks: Any) -> None:
        panel.plot([group[low], group[high]], [place, place], solid_capstyle="butt", **looks)

    span(panels[1], "recourse_min", "recourse_max", color=_ORANGE, alpha=0.55, linewidth=11)
    span(panels[2], "cost_q1", "cost_q3", color=_BLUE, alpha=0.25, linewidth=11)
    names = ("approval_rate", "recourse_min", "cost_median"), ("approval_rate", "recourse_max", "cost_median")
    for panel, name, upper in zip(panels, *names):
        span(panel, f"{name}_low", f"{upper}_high", color=_BLUE, linewidth=1.5)
        span(panel, name, upper, color=_BLUE, linestyle="", marker="o", mfc="white" if group["small"] else _BLUE)


def _label(name: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return printable if len(printable) <= _LONGEST_LABEL else printable[: _LONGEST_LABEL - 1] + "…"
