"""From a request to a question that is ready to be put to rows. All that can be refused is refused here."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from elsewise.cli.options import class_names, names
from elsewise.cli.recourse_options import Request, range_in
from elsewise.core.errors import InputError
from elsewise.core.spelling import spelling_key
from elsewise.core.storage import check_folder
from elsewise.core.version import VERSION
from elsewise.core.work import digest
from elsewise.files.frames import Typist, all_cells, refuse
from elsewise.files.model_data import ModelData, read_model_data
from elsewise.files.sheets import Sheet, file_and_title, open_sheet
from elsewise.files.table_models import load_table_model
from elsewise.recourse.actions import Actions
from elsewise.recourse.explainer import Recourse
from elsewise.recourse.names import nearest
from elsewise.report.plan_findings import Findings, refused
from elsewise.tables.expectations import input_names

# These change neither a plan nor a reason. The rows themselves join the digest of each chunk.
_NOT_IN_THE_DIGEST = ("rows", "out", "jobs", "dask", "chunk", "overwrite", "trust_pickle")


@dataclass(frozen=True, eq=False)
class Setup:
    request: Request
    data: ModelData
    recourse: Recourse
    target: Any
    typist: Typist  # For the rows.
    labels: pd.Series | None
    reference: pd.DataFrame | None
    by: list[Hashable]

    def findings(self, rows: pd.DataFrame, faults: dict[int, str], jobs: int, progress: bool) -> Findings:
        """Return the plans and reasons for the rows that have no fault."""
        asked, sound = self.request, rows.drop(index=list(faults)) if faults else rows
        if not len(sound):
            return Findings.of(None, None, faults)
        common: dict[str, Any] = {"threshold": asked.threshold, "seed": asked.seed}
        wishes = {name: getattr(asked, name) for name in ("plans", "plausible", "blockers", "seconds")}
        wishes |= {"robust": self.labels, "jobs": jobs, "progress": progress}
        plans = self.recourse.explain(sound, self.target, **common, **wishes)
        reasons = None
        if asked.reasons != "none" and len(missing := sound[refused(plans)]):
            reasons = self.recourse.reasons(
                missing, self.target, method=asked.reasons, reference=self.reference, **common
            )
        return Findings.of(plans, reasons, faults)

    @cached_property
    def key(self) -> str:
        """A digest of all that the findings depend on, apart from the rows."""
        options = {name: value for name, value in asdict(self.request).items() if name not in _NOT_IN_THE_DIGEST}
        files = [path for path in _files(self.request)[1:] if path.is_file()]
        # A function may take its weights from a file that we do not know of.
        answers = self.data.model.predictor.sample_outputs.astype("float32").tobytes()
        return digest(VERSION, repr(options), repr(self.data.model.classes), answers, *files)


def set_up(request: Request, by: Sequence[str]) -> Setup:
    check_folder(request.out, request.overwrite, _files(request))
    actions = Actions.from_toml(request.actions or "")
    model = load_table_model(request.model, request.trust_pickle)
    classes = class_names(request.classes) if request.classes else None
    shared = [] if input_names(model) else [name for name in open_sheet(request.rows).names if name != request.robust]
    data = read_model_data(request.data, model, classes, shared)
    target = _target(request.to, data)
    data.model.goal(target, request.threshold)
    recourse = Recourse(model, data.frame[data.inputs], actions, request.cost, solver=request.solver, classes=classes)
    refuse(data.faults, recourse.columns)
    typist = _typist(request.rows, data, recourse.columns)
    reference = None
    if request.reference is not None:
        others = _typist(request.reference, data, list(data.model.predictor.columns))
        reference = others.whole(all_cells(others.sheet))
    labels = None
    if request.robust is not None:
        label = _column(request.robust, list(data.frame.columns), "--robust", request.data)
        refuse(data.faults, [label])
        labels = data.frame[label]
    groups = [_column(name, typist.sheet.names, "--by", request.rows) for name in _split(by, typist.sheet)]
    return Setup(request, data, recourse, target, typist, labels, reference, list(dict.fromkeys(groups)))


def _files(request: Request) -> list[Path]:
    tables = [file_and_title(table)[0] for table in (request.rows, request.data, request.reference) if table]
    return [*tables, Path(request.actions or ""), Path(request.model), Path(request.model.rpartition(":")[0])]


def _target(text: str, data: ModelData) -> Any:
    model = data.model
    if model.classes is None:
        return range_in(text)
    try:
        model.place_of(text)
    except InputError:
        # A function's one number from 0 to 1 may be meant either way.
        if model.predictor.gives_one_number and any(sign in text for sign in ("..", ":", "=")):
            return range_in(text)
        raise
    return text


def _typist(source: str, data: ModelData, needed: list[Hashable]) -> Typist:
    sheet = open_sheet(source, list(data.frame.columns))
    if lacking := [name for name in needed if name not in sheet.names]:
        spare = [name for name in sheet.names if name not in needed]
        hint = nearest(lacking[0], spare) if spare else ""
        raise InputError(
            f"{sheet.path} has no column {lacking[0]!r}, which the model or the actions need. "
            + (hint if hint.endswith("?") else "Give the columns of --data, under the same names.")
        )
    return Typist(sheet, data.frame, needed, data.model.categorical)


def _split(by: Sequence[str], sheet: Sheet) -> list[str]:
    return [name for text in by for name in ([text] if text in sheet.names else names(text))]


def _column(wanted: str, columns: Sequence[Hashable], option: str, source: str) -> Hashable:
    found = [name for name in columns if spelling_key(name) == spelling_key(wanted)]
    if not found:
        raise InputError(f"{source} has no column {wanted!r}, which {option} names. {nearest(wanted, columns)}")
    return wanted if wanted in found else found[0]
