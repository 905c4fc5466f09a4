"""Finding out by trial which columns a model needs, if it names none."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from elsewise.tables.feeding import hushed, tried
from elsewise.tables.probing import trial_rows

Call = Callable[[pd.DataFrame], np.ndarray]


def needed_columns(call: Call, data: pd.DataFrame, rows: pd.DataFrame, answer: np.ndarray) -> tuple[Hashable, ...]:
    """Return the columns without which `call` fails or answers otherwise. It gives `answer` for `rows` of `data`."""
    if spare := _spare(call, rows, answer, list(rows.columns)):
        # Code that fills in a lacking column may read it all the same, with an effect too weak or rare for `rows`.
        with suppress(Exception):
            spare = _spare(call, *tried(call, trial_rows(data)), spare)
    return tuple(name for name in rows.columns if name not in spare)


def _spare(call: Call, rows: pd.DataFrame, answer: np.ndarray, suspects: Sequence[Hashable]) -> list[Hashable]:
    def does_without(names: Sequence[Hashable]) -> bool:
        with hushed(), suppress(Exception):
            return len(names) < rows.shape[1] and pd.DataFrame(call(rows.drop(columns=names))).equals(
                pd.DataFrame(answer)
            )
        return False

    if does_without(suspects):
        return list(suspects)
    spare = [name for name in suspects if does_without([name])]
    return spare if len(spare) < 2 or does_without(spare) else []
