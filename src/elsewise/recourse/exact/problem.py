"""A model, a goal and the actions, translated once for the kernels, and then each batch of rows."""

import numpy as np

from elsewise.recourse.cases import Cases
from elsewise.recourse.exact.columns import corners_of, heights_on, lay_out_columns, scale_of
from elsewise.recourse.exact.forest import Forest, forest_of
from elsewise.recourse.exact.kernels import layout
from elsewise.recourse.exact.kernels.lagrange import EXTRA_ENTRIES
from elsewise.recourse.exact.kernels.layout import Rows, Work
from elsewise.recourse.exact.kernels.sums import MOST_TANGENTS
from elsewise.recourse.exact.linear import Effect, effect_of
from elsewise.recourse.exact.probing import CURVE_TOLERANCE
from elsewise.recourse.exact.rules import Rules, following, lay_out_formulas
from elsewise.recourse.levers import Kind
from elsewise.recourse.space import Space
from elsewise.recourse.tariffs import Rate, Scale
from elsewise.tables.structure import Conditions, Linear, Structure, Trees

MOST_OPEN_BOXES = 4096
# Room for pruned copies of the trees, in whole forests.
COPIES = 16
POINTS_PER_KNOT = 5


class Problem:
    def __init__(self, structure: Structure, conditions: Conditions, space: Space) -> None:
        self.structure, self.conditions, self.space = structure, conditions, space
        head, count = structure.head, len(conditions.floors)
        self.varies = np.array([lever.moves for lever in space.levers])
        for formula in space.formulas:
            self.varies[formula.column] = self.varies[list(formula.sources)].any()
        self.effects: dict[int, Effect] = {}
        if isinstance(head, Linear):
            self.weights, self.forest = conditions.weights @ head.weights, Forest.empty(count)
            for place, lever in enumerate(space.levers):
                if self.varies[place] and lever.name in structure.features:
                    self.effects[place] = effect_of(lever, structure, self.weights)
        else:
            self.forest = forest_of(structure, head, conditions.weights, space, self.varies)
        bent = sum(each.values is not None and not space.levers[at].is_category for at, each in self.effects.items())
        self.tolerance = structure.tolerance * np.abs(conditions.weights).sum(axis=1) + bent * CURVE_TOLERANCE
        self.rules = Rules(space, count)
        # The user's own function for a number's cost gives another scale for every row.
        self.row_by_row = any(
            lever.moves and lever.kind is Kind.NUMBER and not isinstance(tariff, Scale | Rate)
            for lever, tariff in zip(space.levers, space.tariffs)
        )
        self._shared = self._columns(None)

    def translated(self, cases: Cases, margins: np.ndarray, caps: np.ndarray) -> tuple[Work, Rows]:
        """Return fresh arrays for one search. A plan must exceed each condition by the row's `margins`."""
        scales, columns, knots, *fixed = self._columns(cases.own[0]) if self.row_by_row else self._shared
        return self._work(columns.copy(), knots.copy(), *fixed), self._rows(cases, scales, margins, caps)

    def _columns(self, own: np.ndarray | None) -> tuple:
        space = self.space
        scales = [
            scale_of(lever, tariff, None if own is None else own[place]) if lever.kind is Kind.NUMBER else None
            for place, (lever, tariff) in enumerate(zip(space.levers, space.tariffs))
        ]
        columns, knots, curves = lay_out_columns(
            space, scales, self.effects, len(self.tolerance), len(self.rules.options)
        )
        starts = cells = 0
        for place, partition in self.forest.partitions.items():
            column = columns[place]
            column["first_start"], column["first_cell"], column["cell_count"] = starts, cells, len(partition.starts) + 2
            column["masked"] = partition.patterns is not None
            # One more cell closes the column.
            starts, cells = starts + len(partition.starts), cells + len(partition.starts) + 3
        # Trees alone are bounded by their cells.
        bare = self.forest.trees and not len(self.rules.options)
        corners = np.zeros(0, np.int32) if bare else corners_of(columns, knots, curves)
        return scales, columns, knots, curves, corners, *lay_out_formulas(space, self.varies, columns)

    def _work(
        self,
        columns: np.ndarray,
        knots: np.ndarray,
        curves: np.ndarray,
        corners: np.ndarray,
        formulas: np.ndarray,
        steps: np.ndarray,
    ) -> Work:
        forest, rules, width, count = self.forest, self.rules, len(self.space.levers), len(self.tolerance)
        state = np.zeros(1, layout.STATE)
        state["columns"], state["conditions"], state["joint"] = width, count, self.conditions.joint
        state["most_changes"] = width + 1 if self.space.most_changes is None else self.space.most_changes
        state["all_trees"], state["all_links"] = forest.trees, len(forest.links)
        slopes = np.vstack([np.zeros((count, width)), rules.slopes])
        for place, effect in self.effects.items():
            slopes[:count, place] = effect.slopes
        cells = np.zeros(columns["cell_count"].sum() + len(forest.partitions), layout.CELL)
        cells["lo"] = np.inf
        links = np.empty(len(forest.links) * COPIES, np.int32)
        links[: len(forest.links)] = forest.links
        points = len(cells) + POINTS_PER_KNOT * len(knots)
        height = len(slopes) + 2 * len(formulas) + MOST_TANGENTS + 2
        return Work(
            state=state,
            columns=columns,
            knots=knots,
            corners=np.require(corners, requirements="W"),
            slopes=slopes,
            tangent=np.zeros(width),
            needs=np.zeros(len(slopes)),
            curves=np.require(curves, requirements="W"),
            own_curves=np.zeros((width, count)),
            slack=np.zeros(len(slopes)),
            plan=np.zeros(width),
            options=rules.options.copy(),
            members=np.zeros(rules.members, bool),
            formulas=formulas.copy(),
            steps=steps.copy(),
            tests=forest.tests.copy(),
            words=np.zeros(forest.words, np.uint64),
            cells=cells,
            links=links,
            leaves=np.require(forest.leaves, requirements="W"),
            base=np.zeros(count),
            forks=np.zeros(forest.depth + 1, layout.FORK),
            points=np.empty(points, layout.POINT),
            gains=np.empty((height + 2, points)),
            table=np.zeros((height, height + EXTRA_ENTRIES)),
            choices=np.zeros((height + 1, width), np.int64),
            branches=np.zeros(MOST_OPEN_BOXES, layout.BRANCH),
            boxes=np.empty((MOST_OPEN_BOXES, 2 * len(columns) + count)),
        )

    def _rows(self, cases: Cases, scales: list[Scale | None], margins: np.ndarray, caps: np.ndarray) -> Rows:
        levers, count = self.space.levers, len(cases)
        own, low, high = cases.own.copy(), cases.low.copy(), cases.high.copy()
        derived, follows = [formula.column for formula in self.space.formulas], following(cases)
        low[:, derived], high[:, derived] = np.where(follows, -np.inf, 1.0), np.where(follows, np.inf, 0.0)
        heights, fees = np.zeros_like(own), [np.zeros((count, 0))]
        for place, (lever, scale) in enumerate(zip(levers, scales)):
            own[np.isnan(own[:, place]), place] = len(lever.levels) + 1 if lever.is_category else 0.0
            if lever.is_category:
                fees.append(self._fees(cases, place, own[:, place].astype(np.intp)))
            elif scale is not None and lever.moves:
                heights[:, place] = heights_on(scale, own[:, place])
        scores, own_curves, answers = self._read(cases)
        needs = np.hstack([self.conditions.floors - scores + margins, self.rules.needs(cases.own)])
        starts = [np.r_[-np.inf, partition.starts[1:]] for partition in self.forest.partitions.values()]
        arrays = Rows(
            own=own,
            low=low,
            high=high,
            own_heights=heights,
            fees=np.hstack(fees),
            caps=caps,
            needs=needs,
            own_curves=own_curves,
            members=self.rules.marks(cases.own),
            answers=answers,
            plans=own.copy(),
            slack=np.full(margins.shape, np.nan),
            outcomes=np.zeros(count, np.int64),
            starts=np.concatenate([np.zeros(0), *starts]),
            patterns=self.forest.patterns,
        )
        # Any other order or flag would make numba compile again.
        return Rows(*(np.require(array, requirements=["C", "W", "A"]) for array in arrays))

    def _fees(self, cases: Cases, place: int, own: np.ndarray) -> np.ndarray:
        lever = self.space.levers[place]
        fees = np.full((len(cases), len(lever.levels) + 2), np.inf)
        if lever.moves:
            values = lever.values()
            within = (cases.low[:, place, None] <= values) & (values <= cases.high[:, place, None])
            rows, chosen = np.nonzero(within & (values != own[:, None]))
            fees[rows, values[chosen].astype(np.intp)] = self.space.tariffs[place](
                cases.own[rows, place], values[chosen]
            )
        fees[np.arange(len(cases)), own] = 0.0
        return fees

    def _read(self, cases: Cases) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the part of each condition that no plan changes, the rows' own effects, and their own answers."""
        structure, head, forest = self.structure, self.structure.head, self.forest
        scores = np.tile(self.conditions.weights @ head.bias, (len(cases), 1))
        own_curves = np.zeros((len(cases), len(self.space.levers), len(self.tolerance)))
        answers = np.zeros((len(cases), len(forest.tests)), bool)
        for place, lever in enumerate(self.space.levers):
            if isinstance(head, Trees) and place in forest.partitions:
                tests = np.flatnonzero(forest.tests["column"] == place)
                features = structure.features[lever.name]
                order = np.argsort(features)
                read = order[np.searchsorted(features, head.feature[forest.nodes[tests]], sorter=order)]
                left = head.goes_left(
                    forest.nodes[tests], structure.encode(lever.name, cases.rows[lever.name])[:, read]
                )
                answers[:, tests] = left == forest.flipped[tests]
            elif isinstance(head, Linear) and lever.name in structure.features:
                weights = self.weights[:, structure.features[lever.name]]
                own_curves[:, place] = structure.encode(lever.name, cases.rows[lever.name]) @ weights.T
        return scores + own_curves.sum(axis=1), own_curves, answers
