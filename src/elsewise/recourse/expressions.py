"""Reading the text of a rule or a formula into a syntax tree. Nothing in it is ever run."""

import ast
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from elsewise.core.errors import InputError
from elsewise.recourse.actions import is_amount
from elsewise.recourse.names import Names

_TOKEN = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*")
    | `(?P<quoted>(?:[^`]|``)+)`
    | (?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    | (?P<word>[^\W\d][\w.\u0300-\u036f]*)(?P<call>(?=\s*\())?
    | [<>=!]= | \*\* | // | \S""",
    re.VERBOSE,
)
_KEYWORDS = {"and", "or", "not", "in", "if", "then", "true", "false"}
# A lone = would be an assignment, and a # would hide the rest from Python's parser.
_SIGNS = {"=": "==", "≤": "<=", "≥": ">=", "≠": "!=", "−": "-", "×": "*", "#": "?"}
_SPELLING = "Put a category in quotes, and a column's name in `backticks` if it has spaces or signs."


@dataclass(frozen=True, eq=False)
class Expression:
    """`columns` says what each name in the tree stands for. `title` is how a message calls the whole."""

    title: str
    tree: ast.expr
    columns: dict[str, Hashable]

    def error(self, trouble: str) -> InputError:
        return InputError(f"In {self.title}: {trouble}")


def parsed(text: str, title: str, names: Names) -> Expression:
    columns: dict[str, Hashable] = {}
    words = []
    for token in _TOKEN.finditer(text):
        word = token["word"]
        if token["text"]:
            words.append(repr(token["text"][1:-1]))
        elif word and word.lower() in _KEYWORDS and (word.islower() or names.get(word) is None):
            words.append(word.title() if word.lower() in ("true", "false") else word.lower())
        elif word and token["call"] is not None:
            words.append(word.lower())
        elif word or token["quoted"]:
            # A stand-in, so that a column may be called `class`, and Python's own reading of names plays no part.
            words.append(f"_{len(columns)}")
            try:
                columns[words[-1]] = names.find(word or token["quoted"].replace("``", "`"), title)
            except InputError as error:
                raise InputError(f"{error} {_SPELLING}") from None
        else:
            words.append(_SIGNS.get(token[0], token[0]))
    try:
        return Expression(title, ast.parse(_without_if(words), mode="eval").body, columns)
    except (SyntaxError, ValueError, RecursionError):
        raise InputError(
            f'Cannot read {title}. A rule looks like "debt <= 0.4 * income" or "if job == \'none\' then amount < 500", '
            f'and a formula like "debt / income". {_SPELLING}'
        ) from None


def literal(node: ast.expr) -> Any:
    """Return the text, the truth value or the finite number that a node spells out, or else None."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        number = literal(node.operand)
        return (-number if isinstance(node.op, ast.USub) else number) if is_amount(number) else None
    if isinstance(node, ast.Constant) and (isinstance(node.value, str | bool) or is_amount(node.value)):
        return node.value
    return None


def call_of(node: ast.expr) -> tuple[str, list[ast.expr]]:
    """Return the name and the arguments of a plain call, or "" and none."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords:
        return node.func.id, node.args
    return "", []


def _without_if(words: list[str]) -> str:
    if words[:1] == ["if"] and "then" in words:
        split = words.index("then")
        if split == 1 or split == len(words) - 1:
            raise SyntaxError
        return f"not ({' '.join(words[1:split])}) or ({_without_if(words[split + 1 :])})"
    return " ".join(words)
