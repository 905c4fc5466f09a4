"""actionable-recourse with CPLEX. It takes no Pipeline, so it is given the model's weights in raw units."""

import numpy as np
from encoding import Encoding
from worker import serve

from recourse import ActionSet
from recourse.builder import _RecourseBuilderCPX
from recourse.cplex_helper import toggle_cpx_preprocessing

# It accepts a score of exactly zero, which the model refuses, and CPLEX has a tolerance of this size.
MARGIN = 2e-6
GRID = 32


class Builder(_RecourseBuilderCPX):
    """Puts the common cost in place of the library's smoothed percentiles, which it is then spared."""

    def _get_mip_build_info(self):
        info, indices = super()._get_mip_build_info(validate=False)
        for feature in info.values():
            column, moves = self.owners[feature["idx"]], np.array(feature["actions"])
            if column.unordered:
                level = feature["idx"] - self.owners.index(column)
                feature["costs"] = ((moves > 0) * column.price(-1, level, self.cost)).tolist()
            else:
                old = self._x[feature["idx"]]
                feature["costs"] = column.price(old, old + moves, self.cost).tolist()
        return info, indices


def grid(column):
    """The free CPLEX takes 1,000 variables, so a wide column gets percentiles. A coarse grid is also faster."""
    if column.high - column.low < GRID:
        return np.arange(column.low, column.high + 1)
    ranks = np.linspace(1, column.counts.sum(), GRID)
    return np.unique(column.values[np.searchsorted(column.counts.cumsum(), ranks)])


def contender(job):
    # The library misplaces a one-hot group that comes after a feature which cannot move.
    encoding = Encoding(sorted(job.columns, key=lambda column: not (column.unordered and column.moves)))
    train, weights = encoding.encode(job.train), job.settings["weights"]
    coefficients = np.concatenate([weights[column.name] for column in encoding.columns])
    names = [f"x{place}" for place in range(len(coefficients))]

    def set_up():
        actions = ActionSet(
            train, names=names, print_flag=False, check_flag=False, default_bounds=(0, 100, "percentile")
        )
        for name, column in zip(names, encoding.owners):
            element = actions[name]
            element.actionable, element.step_direction = column.moves, column.rises - column.falls
            element._interpolator = np.asarray
            if not column.unordered:
                element._grid = grid(column)
        for column, places in zip(encoding.columns, encoding.places):
            if column.unordered and column.moves:
                actions.add_constraint("subset_limit", names=[names[place] for place in places], lb=1, ub=1)
        builder = object.__new__(Builder)
        builder.owners, builder.cost = encoding.owners, job.cost
        builder.__init__(
            actions, coefficients=coefficients, intercept=job.settings["intercept"] - MARGIN,
            mip_cost_type="total", print_flag=False, check_flag=False,
        )  # fmt: skip

        def solve(rows):
            (own,) = encoding.encode(rows)
            builder.x = own
            toggle_cpx_preprocessing(builder.mip, False)  # Faster on programs this small.
            info = builder.fit(time_limit=job.seconds)
            if not info["feasible"]:
                return rows, ["not_found"]
            # Its proofs hold on its own grid alone.
            return encoding.decode((own + info["actions"])[None]), ["found"]

        return solve

    return set_up


if __name__ == "__main__":
    serve(contender)
