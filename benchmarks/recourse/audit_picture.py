"""Draw the picture in docs/audit.md: an audit of a logistic regression on Adult."""

import argparse
import base64
from pathlib import Path

from tasks import adult, fitted

import elsewise as ew
from elsewise.report.audit_figures import groups_figure

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds adult/")
    parser.add_argument("--cache", type=Path, default=Path("build/benchmarks/recourse"))
    given = parser.parse_args()
    task = adult(given.data)
    recourse = ew.Recourse(fitted(task, "linear", given.cache), task.train, ew.Actions(**task.ruled))
    audit = recourse.audit(task.rows("test")[:3000], task.target, by=["race", "sex", "age"])
    print(audit, ew.report(audit, given.cache / "audit.html", overwrite=True), sep="\n")
    picture = groups_figure(audit.summary["columns"][0]["groups"]).partition(",")[2]
    Path("docs/audit.svg").write_bytes(base64.b64decode(picture))
