"""The records and arrays that the kernels work on."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

Record = Any


def _record(**fields: str) -> np.dtype:
    return np.dtype([(name, kind) for kind, names in fields.items() for name in names.split()], align=True)


# A column. A number's values are multiples of numerator / denominator. `low` and `high` bound the row's moves, `lo` and
# `hi` the present box. `point` is the box's cheapest value, and `price` its cost.
COLUMN = _record(
    float64="numerator denominator weight own own_height low high lo hi point price trial",
    uint64="mask",
    int64="first_knot end_knot first_barred end_barred first_step end_step first_point end_point "
    "first_start first_cell cell_count own_cell cell_lo cell_hi window at",
    bool="rises falls category derived bent source counted curved tabulated masked",
)
# A place where a column's cost or effect bends. `rise` and `fall` are potentials: a move costs their difference. Knot
# (2i + 1)·2^k also says where the hulls of the 2^(k+1) pieces around it are, and how far their effect bulges from its
# chord. A category has a knot for each code, with the row's fee in `fall` and the box's in `rise`.
KNOT = _record(float64="x height rise fall bulge sag_rise sag_fall", int32="first_rise end_rise first_fall end_fall")
# One way to satisfy a clause: a row of `slopes`, or else some categories of a column. Whether the search counts on it
# is kept as one more column, from 0 to 1.
OPTION = _record(int64="clause constraint column first_member")
# One operation of a formula, with its range over the box, and how fast the result changes with it.
STEP = _record(float64="number lo hi slope", int64="operation left right")
# A question that trees ask. The answer is yes from the cell `cut` on, or for a masked column where a bit is set.
TEST = _record(int32="column cut shared_cut first_pattern first_word")
# A run of a column's values that no tree tells apart.
CELL = _record(float64="lo hi cost extra credit")
# A fork in a tree whose other branch is still to be visited.
FORK = _record(
    float64="spent ceiling",
    uint64="mask other_mask",
    int64="column lo hi at other_lo other_hi other_at other slot dearest",
    bool="exact visited",
)
# A candidate value in a relaxation. It stands for the values from `lo` to `hi` and, if `joined`, for those between it
# and the point before.
POINT = _record(float64="lo hi cost", int32="knot span", bool="joined")
# A box that is still open. Its sides are in `Work.boxes`, and its trees, pruned to it, in `Work.links`.
BRANCH = _record(float64="bound", int64="roots trees end")
STATE = _record(
    float64="best limit budget ceiling cheapest bound split",
    int64="row top round_visits work columns conditions most_changes all_trees all_links roots trees end column",
    bool="started joint first_only give_up cut_short high_first",
)


class Outcome(IntEnum):
    CLOSED = 0  # Every box is closed, so the best plan is the cheapest, or there is none.
    STOPPED = 1
    UNREADABLE = 2


class Work(NamedTuple):
    """The model and the actions, and all that the search writes to. Gains are counted from the row's own values."""

    state: np.ndarray
    columns: np.ndarray
    knots: np.ndarray
    corners: np.ndarray
    slopes: np.ndarray  # (constraints, columns): the model's conditions, then the rules' comparisons.
    tangent: np.ndarray  # Slopes for one formula.
    needs: np.ndarray  # The least gain that meets each constraint.
    curves: np.ndarray  # (knots, conditions): the effect of a column that has no one slope.
    own_curves: np.ndarray
    slack: np.ndarray
    plan: np.ndarray
    options: np.ndarray
    members: np.ndarray
    formulas: np.ndarray  # The derived columns, in order.
    steps: np.ndarray
    tests: np.ndarray
    words: np.ndarray
    cells: np.ndarray
    links: np.ndarray  # Roots, and nodes as (test, no, yes). A leaf is the complement of its row in `leaves`.
    leaves: np.ndarray
    base: np.ndarray  # What the trees that the box has decided add to each condition.
    forks: np.ndarray
    points: np.ndarray
    gains: np.ndarray  # (rows of the relaxation, points)
    table: np.ndarray  # The simplex method's: see `lagrange`.
    choices: np.ndarray
    branches: np.ndarray
    boxes: np.ndarray


class Rows(NamedTuple):
    """What differs from row to row, and the results."""

    own: np.ndarray
    low: np.ndarray
    high: np.ndarray
    own_heights: np.ndarray
    fees: np.ndarray
    caps: np.ndarray  # The most that one column may cost.
    needs: np.ndarray
    own_curves: np.ndarray
    members: np.ndarray
    answers: np.ndarray  # What each test says of the row's own value.
    plans: np.ndarray
    slack: np.ndarray  # By how much the plan meets each condition; NaN without a plan.
    outcomes: np.ndarray
    starts: np.ndarray  # Shared by all rows: the first value of each cell,
    patterns: np.ndarray  # and what each test of a masked column says of each cell.
