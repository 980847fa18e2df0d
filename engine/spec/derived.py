"""`!derive`: a setting that is arithmetic on others."""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from engine.method import InputError, nearest

MARK = "!derive "
"""Starts the text of such a value, in a stored spec too."""

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: math.pow(base, power) and base**power,  # which stops at 1e308
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (abs, int, max, min, round, math.ceil, math.floor, math.log2, math.sqrt)
}


def sources_of(value: Any, keys: Collection[str]) -> Iterator[str]:
    """Those of `keys` that it is derived from."""
    if isinstance(value, list):
        for part in value:
            yield from sources_of(part, keys)
    elif isinstance(value, str) and value.startswith(MARK):
        yield from _pattern(keys).findall(value.removeprefix(MARK))


def resolved(
    values: Mapping[str, Any], defaults: Callable[[], Mapping[str, Any]]
) -> dict[str, Any]:
    """Raises `InputError` with the key at fault."""
    if MARK not in repr(values):
        return dict(values)
    known = {**defaults(), **values}
    pattern = _pattern(known)

    def of(value: Any, waiting: tuple[str, ...]) -> Any:
        if isinstance(value, list):
            return [of(part, waiting) for part in value]
        if not (isinstance(value, str) and value.startswith(MARK)):
            return value
        sources: dict[str, Any] = {}

        def renamed(found: re.Match[str]) -> str:
            if found[0] in waiting:
                raise InputError("it is derived from itself.", waiting[-1])
            sources[name := f"_{len(sources)}"] = of(known[found[0]], (*waiting, found[0]))
            return name

        text = pattern.sub(renamed, value.removeprefix(MARK)).strip()
        try:
            result = (
                sources[text]
                if text in sources
                else _of(ast.parse(text, mode="eval").body, sources)
            )
        except NameError as error:
            cause = f"there is no setting {error}. {nearest(str(error), known)}"
            raise InputError(cause, waiting[-1]) from None
        except SyntaxError:
            cause = f"it takes numbers, settings, + - * / // % ** and {', '.join(_FUNCTIONS)}."
            raise InputError(cause, waiting[-1]) from None
        except (ArithmeticError, TypeError, ValueError) as error:
            raise InputError(f"{error}.", waiting[-1]) from None
        is_computed = isinstance(result, float) and text not in sources
        return float(f"{result:.15g}") if is_computed else result  # 0.3, as it would be typed

    return {key: of(value, (key,)) for key, value in values.items()}


def _pattern(keys: Collection[str]) -> re.Pattern[str]:
    """A key may have dots and hyphens."""
    longest = map(re.escape, sorted(keys, key=len, reverse=True) or ["\0"])
    return re.compile(rf"(?<![\w.])(?:{'|'.join(longest)})(?![\w.(])")


def _of(node: ast.expr, sources: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.Name(name) if name in sources:
            if not isinstance(sources[name], int | float):
                raise ValueError(f"{sources[name]!r} is no number")
            return sources[name]
        case ast.Name() | ast.Attribute():
            raise NameError(ast.unparse(node))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_of(left, sources), _of(right, sources))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_of(operand, sources))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*(_of(argument, sources) for argument in arguments))
    raise SyntaxError
