import numpy as np
import pandas as pd

from elsewise import Actions, Recourse


def test_a_rare_column_that_a_function_fills_in_is_not_taken_for_unused():
    data = pd.DataFrame({"a": np.arange(3000) % 10, "guarantor": 0, "id": np.arange(3000)})
    data.loc[[7, 1001], "guarantor"] = 1

    def approves(rows):
        rows = rows.reindex(columns=["a", "guarantor"], fill_value=0)
        return rows.a + 5 * rows.guarantor > 7

    recourse = Recourse(approves, data, Actions(frozen=["a"]))
    plans = recourse.explain(data.drop(columns="id").iloc[[5]], True, progress=False)
    assert plans.sentences.tolist() == ["raise guarantor from 0 to 1"]


def test_nothing_is_proved_while_a_column_only_seems_unused():
    data = pd.DataFrame({"a": np.arange(3000) % 10, "code": np.arange(3000)})

    def approves(rows):
        rows = rows.reindex(columns=["a", "code"], fill_value=0)
        return (rows.a > 7) | ((rows.a == 3) & (rows.code == 1234))

    def status(frozen):
        return Recourse(approves, data, Actions(frozen=frozen)).explain(data.iloc[[3]], True).status.tolist()

    assert [status(frozen) for frozen in (["a"], [], ["a", "code"])] == [["not_found"], ["found"], ["infeasible"]]
