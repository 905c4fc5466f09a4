"""Elsewise, given the whole Pipeline, or only a function that calls it."""

from worker import serve

import elsewise as ew


def contender(job):
    model = job.model()
    asked = (lambda rows: model.predict_proba(rows)) if job.settings.get("hidden") else model
    # Under `mad` any change of category costs 1, but the peers see an ordered category as a number: its rank.
    ranks = {each.name: 1 / each.spread for each in job.columns if each.levels and not each.unordered}
    actions = job.actions | {"costs": ranks if job.cost == "mad" else {}}

    def set_up():
        recourse = ew.Recourse(asked, job.train, ew.Actions(**actions), cost=job.cost)

        def solve(rows):
            # No peer looks for what blocks a row.
            plans = recourse.explain(rows, 1, seconds=job.seconds, blockers=False, progress=False)
            return plans.counterfactuals, plans.status

        return solve

    return set_up


if __name__ == "__main__":
    serve(contender)
