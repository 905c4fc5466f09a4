"""A folder of prepared scans with its report, which shows each scan's mask and alignment."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from elsewise.core.progress import Progress
from elsewise.core.storage import as_json
from elsewise.mri.preparing import prepare_all
from elsewise.mri.records import PreparedFolder
from elsewise.mri.settings import Settings
from elsewise.report.preparation_figures import picture
from elsewise.report.rendering import inlined, render

# Further pictures are linked, or a large cohort's page would not open.
MOST_PICTURES_IN_PAGE = 100


def prepare_scans(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Prepare raw T1-weighted scans as `elsewise mri prepare` does, and return the summary.

    Args:
        source: A folder, a BIDS tree, a manifest or one NIfTI file.
        jobs: How many scans to work on at once; −1 is one for each core. The default is that, up to 8.
        overwrite: Lets prepared scans that are not from `source` be removed from `out`.
        settings: `spacing`, `extractor`, `stripped`, `registered`, `clip` and `keep_bias`.
    """
    folder, chosen = PreparedFolder(Path(out).expanduser()), Settings(**settings)
    summary: dict[str, Any] = {"kind": "preparation"} | prepare_all(
        Path(source).expanduser(), folder, chosen, picture, jobs=jobs, overwrite=overwrite, progress=Progress(progress)
    )
    shown = [row for row in summary["scans"] if "picture" in row]
    links = [inlined((folder.path / row["picture"]).read_bytes()) for row in shown[:MOST_PICTURES_IN_PAGE]]
    links += [quote(os.fsencode(row["picture"])) for row in shown[MOST_PICTURES_IN_PAGE:]]
    folder.write("summary.json", as_json(summary).encode())
    page = render("preparation.html", summary=summary, shown=list(zip(shown, links)))
    folder.write("report.html", page.encode(errors="replace"))
    return summary
