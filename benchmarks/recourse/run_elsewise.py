"""Elsewise, given the whole Pipeline, or only a function that calls it."""

import elsewise as ew
from worker import serve


def contender(job):
    model = job.model()
    asked = (lambda rows: model.predict_proba(rows)) if job.settings.get("hidden") else model

    def set_up():
        recourse = ew.Recourse(asked, job.train, ew.Actions(**job.actions), cost=job.cost)

        def solve(rows):
            # No peer looks for what blocks a row.
            plans = recourse.explain(rows, 1, seconds=job.seconds, blockers=False, progress=False)
            return plans.counterfactuals, plans.status

        return solve

    return set_up


if __name__ == "__main__":
    serve(contender)
