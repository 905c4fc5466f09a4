"""The closest counterfactual tells law students to change their race. A feasible one does not.

    python examples/law_school.py law_school.csv

The table is the LSAC extract of Kusner, Loftus, Russell and Silva, "Counterfactual Fairness", NeurIPS 2017, with the
columns race, LSAT, UGPA and ZFYA, the standardised grade of the first year. As in the case that Wachter, Mittelstadt
and Russell made known, a model predicts that grade, and a student asks what would have given an average score of 0.
"""

import sys

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import elsewise as ew


def main(path: str) -> None:
    table = pd.read_csv(path)
    data = table[["race", "LSAT", "UGPA"]]
    columns = make_column_transformer((OneHotEncoder(), ["race"]), remainder="passthrough")
    model = make_pipeline(columns, LinearRegression()).fit(data, table["ZFYA"])
    below = data[model.predict(data) < 0]
    print(f"The model puts {len(below):,} of {len(data):,} students below average.")

    feasible = ew.Actions(frozen=["race"], increase_only=["LSAT", "UGPA"])
    questions = {
        "The closest counterfactual": ew.Recourse(model, data, ew.Actions(), cost="mad"),
        "The cheapest feasible plan": ew.Recourse(model, data, feasible),
    }
    white = below["race"] == "White"
    examples = below.groupby("race").head(1).index[:5]
    for title, recourse in questions.items():
        plans = recourse.explain(below, target=(0, None))
        new_race, stuck = plans.counterfactuals["race"] != below["race"], plans.cost.isna()
        print(f"\n{title} changes the race of {new_race.sum():,} students, and {stuck.sum():,} have none.")
        for group, members in (("White students", white), ("All others", ~white)):
            print(
                f"  {group}: {new_race[members].mean():.0%} change race, {stuck[members].mean():.0%} have no plan, "
                f"and the median cost is {plans.cost[members].median():.2f}."
            )
        for student in examples:
            race, lsat, grade = below.loc[student]
            print(f"  {race}, LSAT {lsat:g}, UGPA {grade:g}: {plans.sentences[student] or plans.status[student]}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
