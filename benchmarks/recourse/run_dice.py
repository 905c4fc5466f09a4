"""DiCE. It has no directions, so each row gets its own ranges, and no cost, so the cheapest of its plans is kept."""

import warnings

import dice_ml
import numpy as np
import pandas as pd
from judge import costs
from raiutils.exceptions import UserConfigValidationException
from worker import serve


def ranges(columns, row):
    permitted = {}
    for column in columns:
        if column.moves and not column.unordered:
            (own,) = column.codes(row[column.name])
            low = int(min(own, column.low) if column.falls else own)
            high = int(max(own, column.high) if column.rises else own)
            permitted[column.name] = [low, high] if column.levels is None else column.levels[low : high + 1]
    return permitted


def contender(job):
    warnings.simplefilter("ignore")
    model, free = job.model(), [column.name for column in job.columns if column.moves]
    # It would turn integer-coded categories into text. They are all frozen, so they can pass for numbers.
    numbers = list(job.train.select_dtypes("number"))
    labelled = job.train.assign(outcome=model.predict(job.train))

    def set_up():
        np.random.seed(0)
        # Its genetic method was slower than the random one, and no closer than the cheapest of 50 random plans.
        data = dice_ml.Data(dataframe=labelled, continuous_features=numbers, outcome_name="outcome")
        dice = dice_ml.Dice(data, dice_ml.Model(model=model, backend="sklearn"), method="random")

        def solve(rows):
            try:
                (found,) = dice.generate_counterfactuals(
                    rows, desired_class=1, features_to_vary=free, permitted_range=ranges(job.columns, rows),
                    **job.settings,
                ).cf_examples_list  # fmt: skip
            except UserConfigValidationException as error:
                if "No counterfactuals found" not in str(error):
                    raise
                return rows, ["not_found"]
            plans = pd.concat([found.final_cfs_df, found.final_cfs_df_sparse])[list(rows)].astype(rows.dtypes)
            return plans.iloc[[costs(job.columns, rows, plans, job.cost).argmin()]], ["found"]

        return solve

    return set_up


if __name__ == "__main__":
    serve(contender)
