"""Further plans for a row, each of which does without the main change of every plan before it."""

import numpy as np

from elsewise.recourse.cases import Cases
from elsewise.recourse.solution import Solver, has_plan


def further_plans(
    solver: Solver, cases: Cases, codes: np.ndarray, count: int, seconds: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the owners and codes of up to `count` more plans for each case, whose first plans are `codes`.

    The main change is the dearest. Where no plan does without it, the next dearest is given up in its place.
    """
    everyone = np.arange(len(cases))
    if not count:
        return everyone[:0], codes[:0]
    given_up = np.zeros(codes.shape, bool)
    costs, untried = cases.costs(everyone, codes), cases.changed(everyone, codes) & cases.space.counted
    missing, owners, plans = np.full(len(cases), count), [everyone[:0]], [codes[:0]]
    # However many tries it takes, they share the time of `count` plans.
    tries = 3 * count
    for _ in range(tries):
        waiting = np.flatnonzero((missing > 0) & untried.any(axis=1))
        if not len(waiting):
            break
        main = np.where(untried, costs, -1.0)[waiting].argmax(axis=1)
        untried[waiting, main], frozen = False, given_up[waiting]
        frozen[np.arange(len(waiting)), main] = True
        solution = solver.solve(cases.take(waiting).freezing(frozen), seconds * count / tries)
        found = has_plan(solution.status)
        lucky, fresh = waiting[found], solution.codes[found]
        given_up[lucky], costs[lucky] = frozen[found], cases.costs(lucky, fresh)
        untried[lucky] = cases.changed(lucky, fresh) & cases.space.counted
        missing[lucky] -= 1
        owners.append(lucky)
        plans.append(fresh)
    order = np.argsort(np.concatenate(owners), kind="stable")
    return np.concatenate(owners)[order], np.concatenate(plans)[order]
