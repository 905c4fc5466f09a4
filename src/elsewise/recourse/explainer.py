"""`Recourse`: the cheapest change that a person can really make."""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from elsewise.core.errors import InputError, listing
from elsewise.core.progress import Progress
from elsewise.core.seeds import checked_seed
from elsewise.core.status import Status
from elsewise.recourse.actions import Actions
from elsewise.recourse.answer import Plans
from elsewise.recourse.building import build_space, described
from elsewise.recourse.cases import Cases
from elsewise.recourse.choosing import SOLVERS
from elsewise.recourse.exact.probing import within_reach
from elsewise.recourse.names import nearest
from elsewise.recourse.planning import Planner, Wishes
from elsewise.recourse.screening import screened
from elsewise.recourse.sentences import sentences
from elsewise.recourse.solution import has_plan
from elsewise.recourse.spreading import planned_batches
from elsewise.tables.feeding import spread
from elsewise.tables.goals import Goal
from elsewise.tables.model import TableModel

if TYPE_CHECKING:
    from elsewise.recourse.audit import Audit
    from elsewise.recourse.reasons import Reasons

SAMPLE_ROWS = 2000
MOST_PLANS = 20


class Recourse:
    """Finds, for rows that a model turns down, the cheapest changes within `actions` that make it decide otherwise.

    model: a fitted scikit-learn estimator or Pipeline, XGBoost, LightGBM, a torch module, or a function of a DataFrame.
    data: rows like those that it was fitted on. They give the columns' types, ranges and percentiles.
    cost: "log_percentile", "mad", "max_percentile", or a cost for each column.
    solver: "exact", "gradient" or "search", in place of the one that suits the model.
    classes: names for the model's classes, in the order of its outputs.
    """

    def __init__(
        self,
        model: Any,
        data: pd.DataFrame,
        actions: Actions | None = None,
        cost: Any = "log_percentile",
        *,
        solver: str = "auto",
        classes: Sequence[Any] | None = None,
    ) -> None:
        if not isinstance(actions, Actions):
            raise InputError(
                'Recourse needs actions, so that nobody is told to change their age or sex: Actions(frozen=["age"]), '
                "or Actions.from_toml(path). An empty Actions() frees every column."
            )
        if solver not in SOLVERS:
            raise InputError(f"There is no solver {solver!r}. Choose from {listing(SOLVERS)}.")
        self.model = TableModel(model, data, classes)
        self._data, self._solver = data.copy(), solver
        self._space = build_space(actions, data, cost, self.model.used, self.model.categorical)
        if solver in ("auto", "exact") and self.model.structure is not None:
            self._space = within_reach(self._space, self.model.structure)
        spared = data.columns if self.model.predictor.used_by_trial else ()
        self._seemingly_unused = [name for name in spared if name not in (*self.model.used, *actions.frozen)]
        self._last: tuple[Any, Any, Planner] | None = None

    @property
    def columns(self) -> list[Hashable]:
        """The columns that rows must have: the model's, and those that the actions' rules name."""
        return list(dict.fromkeys([*self.model.predictor.columns, *(lever.name for lever in self._space.levers)]))

    def explain(
        self,
        rows: pd.DataFrame,
        target: Any,
        *,
        threshold: float | None = None,
        plans: int = 1,
        robust: Any = None,
        plausible: bool = False,
        blockers: bool = True,
        seconds: float = 10.0,
        jobs: int = 1,
        seed: int = 0,
        progress: bool = True,
    ) -> Plans:
        """Return a plan for each row. `target` is a class, or for regression a range such as (0, None).

        threshold: the least probability of the class, in place of the model's own decision.
        plans: how many different plans to look for.
        robust: the labels of `data`, to ask for plans that survive a refit.
        plausible: ask for plans that stay where the data is.
        blockers: find out what stands in the way of rows with no plan.
        seconds: the most time for one plan of one row.
        jobs: how many processes share the rows; −1 is one for each core, or for each worker of joblib's backend.
        """
        _check_options(plans, seconds, jobs, seed)
        goal = self.model.goal(target, threshold)
        self.model.check_rows(rows)
        cases = Cases.of(self._space, rows.copy())
        planner = self._planner(goal, robust, plausible, seed)
        before, notes = screened(goal, cases.rows, self._sample.rows)
        status, close = np.full(len(rows), Status.NOT_FOUND, object), np.flatnonzero(goal.may_be_met(before))
        status[close[goal.met(cases.rows.take(close))]] = Status.ALREADY
        asked = np.flatnonzero((notes == "") & (status != Status.ALREADY))

        codes = cases.own.copy()
        blocked: list[tuple[str, ...]] = [()] * len(rows)
        owners, further, done = [asked[:0]], [codes[:0]], 0
        with Progress(progress).task("Finding plans") as show:
            for batch in planned_batches(planner, cases.take(asked), Wishes(plans, blockers, seconds), jobs):
                places, done = asked[done : done + len(batch.status)], done + len(batch.status)
                codes[places], status[places] = batch.codes, batch.status
                for place, named in zip(places, batch.blockers):
                    blocked[place] = named
                owners.append(places[batch.further_owners])
                further.append(batch.further_codes)
                show(done / len(asked), "")

        if rows.columns.isin(self._seemingly_unused).any():
            # No plan changed those columns, so nothing is proved about plans that do.
            status[status == Status.OPTIMAL], status[status == Status.INFEASIBLE] = Status.FOUND, Status.NOT_FOUND
        everyone, planned = np.arange(len(rows)), has_plan(status)
        series = partial(pd.Series, index=rows.index)
        return Plans(
            cases.rows,
            cases.frame(everyone, codes),
            series(status, dtype=object, name="status"),
            series(np.where(planned | (status == Status.ALREADY), cases.cost(everyone, codes), np.nan), name="cost"),
            series(sentences(cases, codes), dtype=object, name="plan"),
            series(before, name="before"),
            series(blocked, dtype=object, name="blockers"),
            series(notes, dtype=object, name="note"),
            *_alternatives(cases, np.concatenate(owners), np.concatenate(further)),
            self._about(planner, seconds),
            partial(_values_after, goal, cases, codes, before, np.flatnonzero(planned)),
            partial(self.reasons, cases.rows, target, threshold=threshold, seed=seed),
        )

    def reasons(
        self,
        rows: pd.DataFrame,
        target: Any,
        *,
        threshold: float | None = None,
        method: str = "shapley",
        reference: pd.DataFrame | None = None,
        seed: int = 0,
    ) -> "Reasons":
        """Return what each column, frozen or not, adds to each row's score: by "shapley" or by "lime".

        reference: the rows to compare with. The default is those of the data that get the target.
        """
        from elsewise.recourse.reasons import reasons_for

        self.model.check_rows(rows)
        return reasons_for(self.model.goal(target, threshold), self._data, rows, method, reference, seed)

    def audit(self, rows: pd.DataFrame, target: Any, *, by: Hashable | list[Hashable] = (), **options: Any) -> "Audit":
        """Return who is approved, who has recourse and at what cost: overall, and by each column in `by`.

        The options are those of `explain`.
        """
        from elsewise.recourse.audit import Audit

        self.model.check_rows(rows)
        names = list(by) if isinstance(by, list | tuple) else [by]
        for name in names:
            if name not in rows.columns:
                raise InputError(f"The rows have no column {name!r} to group by. {nearest(name, rows.columns)}")
        plans = self.explain(rows, target, **{"blockers": False} | options)
        return Audit.of(plans.status, plans.cost, rows[names], plans.about, options.get("seed", 0), plans.before.isna())

    @cached_property
    def _sample(self) -> Cases:
        return Cases.of(self._space, spread(self._data, SAMPLE_ROWS))

    def _planner(self, goal: Goal, robust: Any, plausible: bool, seed: int) -> Planner:
        """The last one is kept, since a long table comes in pieces, and refits take long."""
        question = ({name: value for name, value in vars(goal).items() if name in goal.__match_args__}, plausible, seed)
        if self._last is None or self._last[0] != question or self._last[1] is not robust:
            self._last = (
                question,
                robust,
                Planner(goal, self._data, self._sample, self._solver, robust, plausible, seed),
            )
        return self._last[2]

    def _about(self, planner: Planner, seconds: float) -> dict[str, Any]:
        return {
            "model": self.model.description,
            "target": planner.goal.text,
            "value": planner.goal.value_name,
            "solver": planner.solver.name,
            "why": planner.why,
            "seconds": float(seconds),
            "cost": self._space.cost,
            "actions": described(self._space),
        } | planner.solver.about


def _values_after(goal: Goal, cases: Cases, codes: np.ndarray, before: np.ndarray, planned: np.ndarray) -> np.ndarray:
    after = before.copy()
    after[planned] = goal.value(cases.frame(planned, codes[planned]))
    return after


def _alternatives(cases: Cases, owners: np.ndarray, codes: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = {
        "row": owners,
        "rank": 2 + np.arange(len(owners)) - np.searchsorted(owners, owners),
        "status": pd.Series(np.full(len(owners), Status.FOUND, object), dtype=object),
        "cost": cases.cost(owners, codes),
        "sentence": pd.Series(sentences(cases.take(owners), codes), dtype=object),
    }
    return pd.DataFrame(table), cases.frame(owners, codes)


def _check_options(plans: Any, seconds: Any, jobs: Any, seed: Any) -> None:
    if not isinstance(plans, Integral) or not 1 <= int(plans) <= MOST_PLANS:
        raise InputError(f"`plans` is {plans!r}. Give a whole number from 1 to {MOST_PLANS}.")
    if not isinstance(seconds, Real) or not 0 < float(seconds) < np.inf:
        raise InputError(f"`seconds` is {seconds!r}. Give a number above 0.")
    if not isinstance(jobs, Integral) or jobs == 0:
        raise InputError(f"`jobs` is {jobs!r}. Give a number of processes, or -1 for all cores.")
    checked_seed(seed)
