"""A space as plain data, for summary.json. `optimal` and `infeasible` hold over exactly these values."""

from typing import Any

from elsewise.recourse.levers import Kind, Lever
from elsewise.recourse.space import Space

_DIRECTIONS = {(True, True): "both", (True, False): "increase_only", (False, True): "decrease_only"}


def described(space: Space) -> dict[str, Any]:
    own_costs = dict(space.own_costs)
    links = [link.rule for link in space.links]
    return {
        "cost": space.cost,
        "max_changes": space.most_changes,
        "columns": [
            _column(lever, place in space.followers, own_costs.get(place, space.cost))
            for place, lever in enumerate(space.levers)
        ],
        "rules": [rule for rule in dict.fromkeys(clause.rule for clause in space.clauses) if rule not in links],
        "linked": links,
        "derived": [formula.rule for formula in space.formulas],
    }


def _column(lever: Lever, follows: bool, cost: str) -> dict[str, Any]:
    """Every column has every key, with None for what does not apply."""
    counts, still = lever.moves and not lever.is_category, "derived" if lever.kind is Kind.DERIVED else "frozen"
    return {
        "name": str(lever.name),
        "kind": "linked" if follows else lever.kind.value,
        "direction": _DIRECTIONS[lever.rises, lever.falls] if lever.moves else still,
        "low": _plain(lever.low) if counts else None,
        "high": _plain(lever.high) if counts else None,
        "step": _plain(float(lever.step)) if counts else None,
        "categories": _cells(lever, lever.values()) if lever.moves and lever.is_category else None,
        "special": _cells(lever, lever.special),
        "cost": cost if lever.moves else None,
    }


def _cells(lever: Lever, codes: Any) -> list[Any]:
    return [_plain(lever.levels[int(code)] if lever.is_category else float(code)) for code in codes]


def _plain(value: Any) -> Any:
    if isinstance(value, float) and abs(value) < float("inf"):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else str(value)
