"""Clauses and `Cases.allows` against Python's own reading of the same rules."""

import itertools
from fractions import Fraction

import cloudpickle
import numpy as np
import pandas as pd
import pytest

from elsewise import Actions, InputError
from elsewise.recourse.building import build_space, described
from elsewise.recourse.cases import Cases
from elsewise.recourse.sentences import sentences

GRADES = ["poor", "fair", "good"]
VALUES = {
    "a": [0, 1, 2, 3, 4],
    "b": [0.1, 0.2, 0.3, 0.4, 0.5],
    "term": [6, 12, 24],
    "home": ["free", "own", "rent"],
    "wish": ["own", "rent", "share"],
    "grade": GRADES,
    "car": [False, True],
}


def table(count, seed, gaps=0.0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({name: random.choice(values, count) for name, values in VALUES.items()})
    frame["a"] = frame["a"].mask(random.random(count) < gaps, -999)
    for name in ("b", "home", "grade") if gaps else ():
        frame[name] = frame[name].mask(random.random(count) < gaps)
    return frame


DATA = table(200, 0, gaps=0.05)


def space_of(data=DATA, used=None, categorical=None, **actions):
    return build_space(Actions(**actions), data, "log_percentile", used or list(data), categorical or {})


def with_rules(*rules, **more):
    return space_of(rules=rules, ordered={"grade": GRADES}, special={"a": -999}, categorical={"term": None}, **more)


def random_comparison(random):
    """Return a comparison as a rule, and as Python over exact fractions and ranks."""
    sign, same = random.choice(["<", "<=", ">", ">=", "==", "!="]), random.choice(["==", "!="])
    inside, grade, home = random.choice(["in", "not in"]), random.integers(3), random.choice(VALUES["home"])

    def amount():
        name = random.choice(["a", "b", "term", "car", "grade"])
        weight = random.choice(["1", "-1", "10", "0.1"] if name != "term" else ["0.5", "-0.1"])
        old, new = f"old['{name}']", f"new['{name}']"
        rule, python = [(name, new), (name, new), (f"old({name})", old), (f"change({name})", f"({new} - {old})")][
            random.integers(4)
        ]
        return f"{weight} * {rule}", f"F('{weight}') * {python}"

    (x, px), (y, py), limit = amount(), amount(), random.choice(["0", "0.3", "1", "3"])
    choices = [
        (f"{x} {sign} {limit}", f"{px} {sign} F('{limit}')"),
        (f"{x} + {y} {sign} {limit}", f"{px} + {py} {sign} F('{limit}')"),
        (f"{limit} {sign} {x} <= {y}", f"F('{limit}') {sign} {px} <= {py}"),
        (f"a {inside} [3, 0, 1]", f"new['a'] {inside} [0, 1, 3]"),
        (f"term {sign} 12", f"new['term'] {sign} 12"),
        (f"grade {sign} '{GRADES[grade]}'", f"new['grade'] {sign} {grade}"),
        (f"'{GRADES[grade]}' {sign} old(grade)", f"{grade} {sign} old['grade']"),
        (f"grade {sign} old(grade)", f"new['grade'] {sign} old['grade']"),
        (f"home {same} '{home}'", f"new['home'] {same} '{home}'"),
        (f"old(home) {inside} ['own', 'free']", f"old['home'] {inside} ['own', 'free']"),
        (f"home {same} old(home)", f"new['home'] {same} old['home']"),
        (f"change(home) {same} 0", f"new['home'] {same} old['home']"),
        (f"home {same} wish", f"new['home'] {same} new['wish']"),
        ("car", "new['car']"),
    ]
    return choices[random.integers(len(choices))]


def random_condition(random, depth):
    if depth == 0 or random.random() < 0.4:
        return random_comparison(random)
    (x, px), (y, py) = random_condition(random, depth - 1), random_comparison(random)
    shape = random.choice(["({}) and ({})", "({}) or ({})", "not (({}) and ({}))", "not ({}) or not ({})"])
    return shape.format(x, y), shape.format(px, py)


def exact(frame):
    def cell(name, value):
        if pd.isna(value) or value == -999:
            return None
        return GRADES.index(value) if name == "grade" else Fraction(str(value)) if name == "b" else value

    return [{name: cell(name, value) for name, value in row.items()} for row in frame.to_dict("records")]


@pytest.mark.parametrize("seed", range(6))
def test_random_rules_allow_what_python_says(seed):
    random, rows = np.random.default_rng(seed), table(60, seed + 1, gaps=0.1)
    rows.loc[:5, "home"] = "boat"
    owners, plain = random.integers(60, size=300), Cases.of(with_rules(), rows)
    moves = (random.random((300, 7)) < 0.5) & (plain.low <= plain.high)[owners]
    codes = np.where(moves, Cases.of(plain.space, table(300, seed + 10)).own, plain.own[owners])
    pairs = list(zip(exact(rows.take(owners)), exact(plain.frame(owners, codes))))
    assert plain.allows(owners, codes).all()
    mixed = 0
    for _ in range(30):
        rule, python = random_condition(random, 2)
        if random.random() < 0.4:
            first, python_first = random_comparison(random)
            rule, python = f"if {first} then {rule}", f"not ({python_first}) or ({python})"
        reads, code = [name for name in VALUES if f"['{name}']" in python], compile(python, "", "eval")
        binds = np.array([all(old[name] is not None for name in reads) for old, _ in pairs])
        due = [not on or bool(eval(code, {"old": o, "new": n, "F": Fraction})) for on, (o, n) in zip(binds, pairs)]
        try:
            space = with_rules(rule)
        except InputError as error:
            if "No plan can satisfy" in str(error):
                known = np.array([old["home"] != "boat" for old, _ in pairs])
                assert not (np.array(due) & binds & known).any(), rule
            else:
                assert "too many" in str(error)
            continue
        assert Cases.of(space, rows).allows(owners, codes).tolist() == due, rule
        mixed += 0 < sum(due) < len(due)
    assert mixed >= 15, "Most rules should allow some plans and not others."


def test_odd_names_and_spellings():
    data = pd.DataFrame({"a `b` #1": [1, 2, 3], "class": ["x\\y", "it's", "z"], 7: [1, 2, 3], "old": [0, 5, 9]})
    rule = """IF class = "it's" OR class = 'x\\y' THEN `a ``b`` #1` + `7` ≥ old(old)"""
    cases = Cases.of(space_of(data, rules=rule), data)
    assert cases.allows(np.arange(3), cases.own).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("hom == 'own'", "no column 'hom'.*Did you mean 'home'"),
        ("home == 'onw'", "no category 'onw'.*Did you mean 'own'"),
        ("home == own", "category in quotes"),
        ("home > 'own'", "has no order"),
        ("home + 1 > 2", "has no order"),
        ("a / b <= 2", "debt <= 0.4 \\* income"),
        ("a / 0 <= 2", "divides by zero"),
        ("a == 'own'", "where a number must"),
        ("a + 1", "no comparison"),
        ("a > 1 # and b > 1", "Cannot read"),
        ("if a > 1", "Cannot read"),
        ("", "Cannot read"),
        ("'a' > 1", "names no column"),
        ("a in b", "needs a list"),
        ("print('x') > a", "may hold only"),
        (" or ".join(["(a > 1 and b > 1)"] * 12), "too many alternatives"),
    ],
)
def test_a_rule_that_cannot_be_read_is_refused(rule, message):
    with pytest.raises(InputError, match=message):
        with_rules(rule)


@pytest.mark.parametrize(
    ("rules", "more", "named"),
    [
        (["a > 2", "b > 0", "a <= 2"], {}, [0, 2]),
        (["a > 2 and a < 3"], {}, [0]),
        (["if home == 'own' then a > 3", "b < 9", "home == 'own'", "a + b < 3"], {}, [0, 2, 3]),
        (["change(a) >= 1"], {"frozen": "a"}, [0]),
        (["grade < old(grade)"], {"increase_only": "grade"}, [0]),
        (["change(a) > 0", "change(home) != 0"], {"max_changes": 1}, [0, 1]),
        (["change(a) == 0", "change(term) > 0"], {"linked": {"a": {"term": "1/6"}}}, [0, 1]),
        (["a >= 10"], {}, [0]),
    ],
)
def test_contradictions_name_just_the_rules_at_fault(rules, more, named):
    with pytest.raises(InputError, match=r"contradict|No plan can") as error:
        with_rules(*rules, **more)
    assert [place for place, rule in enumerate(rules) if repr(rule) in str(error.value)] == named


def test_a_rule_that_no_row_meets_yet_is_no_contradiction():
    cases = Cases.of(with_rules("a >= 10", bounds={"a": (0, 12)}), table(1, 0))
    assert [cases.allows([0], np.array([[a, *cases.own[0, 1:]]]))[0] for a in (9, 10)] == [False, True]


def test_a_column_that_only_a_rule_names_stays():
    space = space_of(used=["a"], rules="a <= 10 * b", special=[-999], frozen="home")
    assert [(lever.name, lever.moves) for lever in space.levers] == [("a", True), ("b", False)]


def moved(cases, owner=0, **cells):
    """Return a completed plan, and whether it is allowed."""
    codes = cases.own[[owner]].copy()
    for place, lever in enumerate(cases.space.levers):
        codes[0, place] = cells.get(lever.name, codes[0, place])
    codes = cases.completed([owner], codes)
    return codes, bool(cases.allows([owner], codes)[0])


PEOPLE = pd.DataFrame({"age": [20, 35, 60, 41], "years": [0, 5, 30, 2], "school": [9.0, 12, 16, np.nan]})


def test_a_follower_changes_by_exactly_its_sum_and_never_alone():
    space = space_of(
        PEOPLE, linked={"age": {"years": 1, "school": 2}}, increase_only=["years", "school"], max_changes=1
    )
    cases = Cases.of(cloudpickle.loads(cloudpickle.dumps(space)), PEOPLE)
    for owner, (age, years, school) in enumerate(PEOPLE.to_numpy()):
        adds = np.array(list(itertools.product(range(-1, 8), range(3), range(3))))
        codes = np.array([age, years, school]) + adds
        adds[:, 2] *= not np.isnan(school)
        due = (adds[:, 0] == adds[:, 1] + 2 * adds[:, 2]) & (adds[:, 1] * adds[:, 2] == 0)
        due &= (codes[:, 1] <= 30) & ~(codes[:, 2] > 16)
        assert cases.allows(np.full(len(codes), owner), codes).tolist() == due.tolist()
    codes, allowed = moved(cases, 1, years=30)
    assert allowed and cases.costs([1], codes)[0, 0] > 0
    assert sentences(cases.take([1]), codes) == ["raise years from 5 to 30, which raises age from 35 to 60"]
    assert moved(cases, 3, years=30)[1], "The oldest age in the data must not block the link."
    assert not moved(
        Cases.of(space_of(PEOPLE, linked={"age": {"years": 1}}, bounds={"age": (0, 65)}), PEOPLE), 3, years=30
    )[1]


def test_a_followers_steps_can_take_the_link():
    data = pd.DataFrame({"age": [20.5, 35.5, 60.0], "months": [0, 7, 100]})
    cases = Cases.of(space_of(data, linked={"age": {"months": 1 / 12}}), data)
    codes, allowed = moved(cases, months=5)
    assert allowed and codes[0, 0] == pytest.approx(20.5 + 5 / 12, abs=1e-12)

    whole = data.assign(age=[20, 35, 60])
    cases = Cases.of(space_of(whole, linked={"age": {"months": "1/12"}}), whole)
    assert [months for months in range(30) if moved(cases, 1, months=months)[1]] == [7, 19]
    with pytest.raises(InputError, match="exact fraction"):
        space_of(whole, linked={"age": {"months": 0.0833}})


def test_cells_between_steps_follow_to_the_nearest_step_but_not_alone():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"savings": random.uniform(500, 900, 50), "debt": random.uniform(0, 400, 50)})
    cases = Cases.of(space_of(data, linked={"savings": {"debt": 1}}, steps={"debt": 50}), data)
    for owner in range(50):
        codes, allowed = moved(cases, owner, debt=100)
        change = codes[0] - cases.own[owner]
        assert allowed and change[0] == pytest.approx(change[1], abs=0.001 / 2)
    lever, alone = cases.space.levers[0], cases.own.copy()
    assert lever.step == Fraction(1, 1000)
    alone[:, 0] = lever.at(lever.multiples(alone[:, 0]))
    assert not cases.allows(np.arange(50), alone).any()


def loans(count=200):
    random = np.random.default_rng(0)
    return pd.DataFrame({"debt": random.integers(0, 900, count), "income": random.integers(100, 2000, count)})


@pytest.mark.parametrize("written", [True, False])
@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("debt / income", lambda d: d.debt / d.income),
        ("debt / income", lambda d: (d.debt / d.income).round(2)),
        ("100 * debt / income", lambda d: (100 * d.debt / d.income).round().astype(int)),
        ("income / 12", lambda d: d.income // 12),
        ("income / 12", lambda d: -(-d.income // 12)),
        ("max(income - 2 * debt, 0, -debt)", lambda d: (d.income - 2 * d.debt).clip(0)),
        ("round(min(debt, income) / 7, 1)", lambda d: (d[["debt", "income"]].min(axis=1) / 7).round(1)),
    ],
)
def test_a_derived_column_is_recomputed_as_the_data_has_it(formula, function, written):
    data = loans().assign(note="x", made=function)
    space = space_of(data, used=["made"], derived={"made": formula if written else function}, max_changes=2)
    cases, owners = Cases.of(cloudpickle.loads(cloudpickle.dumps(space)), data), np.arange(200)
    codes = cases.own.copy()
    codes[:, :-1] = codes[::-1, :-1]
    stale = (cases.own[:, -1] != cases.own[::-1, -1]) & cases.allows(owners, codes)
    codes = cases.completed(owners, codes)
    frame = cases.frame(owners, codes)
    assert not stale.any() and cases.allows(owners, codes).all() and not cases.costs(owners, codes)[:, -1].any()
    pd.testing.assert_frame_equal(frame, frame.assign(made=function))


def test_derived_columns_in_a_chain_with_limits_and_gaps():
    data = loans().assign(dti=lambda d: d.debt / d.income, percent=lambda d: 100 * d.dti)
    derived = {"percent": "100 * dti", "dti": "debt / income"}
    space = space_of(data, derived=derived, bounds={"income": (0, 2000), "percent": (None, 40)}, special=[-999])
    rows = pd.DataFrame({"debt": 500, "income": [1000, -999], "dti": [0.5, -999], "percent": [50.0, -999]})
    cases = Cases.of(space, rows)
    assert [moved(cases, **cells)[1] for cells in ({}, {"debt": 450}, {"debt": 400}, {"income": 0})] == [1, 0, 1, 0]
    assert sentences(cases.take([0]), moved(cases, income=1500)[0]) == [
        "raise income from 1000 to 1500, which lowers dti from 0.5 to 0.333333 and lowers percent from 50 to 33.3333"
    ]
    codes, allowed = moved(cases, 1, debt=100)
    assert allowed and sentences(cases.take([1]), codes) == ["lower debt from 500 to 100"]
    assert described(space)["derived"] == ["dti = debt / income", "percent = 100 * dti"]


def test_a_derived_category_takes_only_levels_that_the_data_has():
    def band(frame):
        return np.select([frame.income > 3000, frame.income > 1000], ["top", "high"], "low")

    data = loans().assign(band=band)
    cases = Cases.of(space_of(data, derived={"band": band}, bounds={"income": (0, 5000)}), data[data.income < 1000])
    codes, allowed = moved(cases, income=1500)
    assert allowed and cases.frame([0], codes).band.item() == "high" and not moved(cases, income=4000)[1]


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ({"derived": {"dti": "income / debt"}}, "differs from the data in"),
        ({"derived": {"total": "debt + income + 1"}}, "differs from the data in"),
        ({"derived": {"dti": lambda d: d.debt / d.salary}}, "function for 'dti' failed"),
        ({"derived": {"dti": "debt ** 2"}}, "min, max and round"),
        ({"derived": {"dti": "debt / income", "debt": "dti * income"}}, "circle"),
        ({"linked": {"debt": {"income": 1}, "income": {"debt": 1}}}, "circle"),
        ({"linked": {"debt": {"income": 1}}, "frozen": "debt"}, "Remove it from `frozen`"),
        ({"linked": {"debt": {"incom": 1}}}, "Did you mean 'income'"),
        ({"linked": {"debt": "income"}}, "entry for each column"),
    ],
)
def test_wrong_formulas_and_links_are_refused(actions, message):
    with pytest.raises(InputError, match=message):
        space_of(loans().assign(dti=lambda d: d.debt / d.income, total=lambda d: d.debt + d.income), **actions)


def test_a_stray_row_that_misses_the_formula_is_a_warning():
    data = loans().assign(dti=lambda d: (d.debt / d.income).where(d.index > 0, 7.0))
    with pytest.warns(UserWarning, match="1 of 200 rows"):
        assert space_of(data, derived={"dti": "debt / income"}).formulas


@pytest.mark.parametrize("dtype", [bool, int, float])
@pytest.mark.parametrize("drop_first", [False, True])
def test_dummies_never_have_two_on(drop_first, dtype):
    raw = table(100, 0)[["home", "wish"]].replace("own", "own_outright").set_axis(["my_home", "my_wish"], axis=1)
    data = pd.get_dummies(raw, drop_first=drop_first, dtype=dtype)
    codes, owners = (
        np.array(list(itertools.product([0.0, 1.0], repeat=data.shape[1]))),
        np.zeros(2 ** data.shape[1], int),
    )
    on = codes.reshape(len(codes), 2, -1).sum(2)
    # A column that the model ignores must still be switched off with its group.
    allowed = Cases.of(space_of(data, used=list(data)[1:]), data).allows(owners, codes)
    assert allowed.tolist() == ((on <= 1) if drop_first else (on == 1)).all(1).tolist()
    assert Cases.of(space_of(data, one_hot=[]), data).allows(owners, codes).all()
    none_on = Cases.of(space_of(data), data.head(1) * False)
    assert none_on.allows([0], none_on.own).all()
    with pytest.raises(InputError, match="two on"):
        space_of(data, one_hot=list(data))
