"""A first actions.toml for a table. Only `frozen` and `one_hot` are in force; the rest is there to uncomment."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from elsewise.core.errors import listing
from elsewise.files.settings import toml_key, toml_value
from elsewise.recourse import hints
from elsewise.recourse.actions import Actions
from elsewise.recourse.columns import Column, read_column
from elsewise.recourse.levers import Kind
from elsewise.recourse.one_hot import inferred_groups
from elsewise.recourse.ranges import default_step
from elsewise.recourse.sentences import number_in_words
from elsewise.tables.feeding import check_frame

_TEMPLATE = """\
# What a person may change. Whatever is not frozen may move either way, within the data's range.
# Check the guesses, and remove the # before a setting to use it. Keys without a [heading] must stay above the first.
#
# The columns:
{columns}

frozen = [
{frozen}]

# Columns that only rise, such as years of schooling, or only fall.
increase_only = []
decrease_only = []

# Columns whose numbers stand for categories with no order.
unordered = [
{coded}]

# The most columns that one plan may change.
# max_changes = 3

# Groups of 0/1 columns that stand for one category each. Without this key they are found in the data.
{one_hot}

# Every plan satisfies every rule. Put a name with spaces or signs in `backticks`.
rules = [
    # "debt <= 0.4 * income",
    # "if housing == 'own' then savings >= 500",
    # "purpose in ['car', 'education'] or amount < 5000",
    # "change(duration) >= -12",
    # "income <= 1.2 * old(income)",
{twins}]

# Where a column may move to. For one end alone, write {{ low = 0 }} or {{ high = 48 }}.
[bounds]
{bounds}
# A column moves to multiples of its step. Round steps give plans that are easier to act on.
[steps]
{steps}
# Categories from the lowest up. Those below are not yet in order.
[ordered]
{ordered}
# Codes that are not amounts. They stay as they are, and no plan moves to them.
[special]
{special}
# A factor on a column's cost.
[weights]
# income = 2

# A column's own cost: a number for each unit, another cost's name, or a fee for reaching each category.
[costs]
# savings = 0.01
# duration = "mad"
# housing = {{ rent = 1, own = 5 }}

# A column that changes with others, and never on its own: a year more of employment is a year more of age.
# Take it out of `frozen`, and put the column that it follows in `increase_only`.
[linked]
# age = {{ employment = 1 }}

# A column that is worked out from others, with + - * /, min, max and round.
[derived]
# dti = "debt / income"
"""


def starter_toml(
    data: pd.DataFrame, used: Collection[Hashable] | None = None, categorical: Mapping[Any, Any] | None = None
) -> str:
    """Return the file's text. `used` and `categorical` come from a `TableModel`, if there is one."""
    check_frame(data, "data")
    columns = [read_column(cells, Actions(), categorical or {}) for _, cells in data.items()]
    unused = [] if used is None else [name for name in data.columns if name not in used]
    traits = {column.name: trait for column in columns if (trait := hints.fixed_trait(column))}
    free = [column for column in columns if column.name not in traits and column.name not in unused]
    codes = {column.name: found for column in free if (found := hints.likely_codes(column))}
    groups = inferred_groups(data)
    grouped = {name for group in groups for name in group}
    amounts = [read_column(data[c.name], Actions(special=codes), {}) for c in free if c.kind is Kind.NUMBER]
    amounts = [column for column in amounts if len(column.seen) > 1 and column.name not in grouped]
    width = min(40, max((len(toml_key(name)) for name in data.columns), default=0))
    return _TEMPLATE.format(
        columns="\n".join(
            f"#   {toml_key(column.name):<{width}}  {_summary(column, len(data), column.name in unused)}"
            for column in columns
        ),
        frozen="".join(f"    {toml_value(str(name))},  # Looks like {trait}.\n" for name, trait in traits.items()),
        coded="".join(
            f"    # {toml_value(str(column.name))},  # Has only {listing(map(int, column.seen), 12)}.\n"
            for column in amounts
            if hints.looks_coded(column)
        ),
        one_hot="\n".join(["one_hot = [", *(f"    {toml_value(group)}," for group in groups), "]"])
        if groups
        else '# one_hot = [["housing_rent", "housing_own"]]',
        twins="".join(map(_tying, hints.twins(free, data))),
        bounds=_suggested((column.name, _ends(column)) for column in amounts),
        steps=_suggested((column.name, hints.round_step(column)) for column in amounts),
        ordered=_suggested((column.name, column.values) for column in free if hints.looks_ranked(column)),
        special=_suggested(codes.items()),
    )


def _suggested(entries: Iterable[tuple[Hashable, Any]]) -> str:
    return "".join(f"# {toml_key(name)} = {toml_value(value)}\n" for name, value in entries if value is not None)


def _tying(pairs: pd.DataFrame) -> str:
    one, other = pairs.columns
    values = zip(pairs[one].tolist(), pairs[other].tolist())
    rules = (f"if `{one}` == {first!r} then `{other}` == {second!r}" for first, second in values)
    why = f"    # Since {toml_key(one)} and {toml_key(other)} say the same in every row, change them together:\n"
    return why + "".join(f"    # {toml_value(rule)},\n" for rule in rules)


def _ends(column: Column) -> list[float]:
    return [int(end) if column.whole else end for end in column.seen[[0, -1]].tolist()]


def _summary(column: Column, rows: int, unused: bool) -> str:
    if len(column.seen) < 2 or column.is_label:
        constant = "constant" if len(column.seen) else "empty, or neither numbers nor categories"
        what = f"{'different in every row' if column.is_label else constant}, so it never changes"
    elif column.kind is Kind.NUMBER:
        low, high, step = map(number_in_words, (*column.seen[[0, -1]], float(default_step(column))))
        what = f"whole number from {low} to {high}" if column.whole else f"number from {low} to {high}, step {step}"
    else:
        labels = (toml_value(re.sub(r"(?s)(?<=^.{40}).+", "…", v) if isinstance(v, str) else v) for v in column.values)
        what = f"{'ordered ' * (column.kind is Kind.ORDERED)}category: {listing(labels, 6)}"
    missing = rows - int(column.counts.sum()) if len(column.seen) else 0
    return what + f"; {missing:,} missing" * bool(missing) + "; not used by the model" * unused
