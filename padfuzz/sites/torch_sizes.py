"""The sizes in an exported program, which are SymPy's expressions as text. None is ever run.

Recent releases of torch write `Mul(Integer(2), Symbol('s0'))`, and 2.4 and older write `2*s0`.
"""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from padfuzz.model.errors import BadInput

Size = Mapping[str, Any]  # {"as_int": 3}, or {"as_expr": {"expr_str": ..., "hint": ...}}
_LARGEST_POWER = 8  # so that a damaged file cannot ask for a huge number
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Integer", "Float", "ToFloat", "Identity"), lambda n: n),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Rational", "IntTrueDiv", "FloatTrueDiv"), lambda a, b: Fraction(a) / b),
    **dict.fromkeys(("floor", "FloorToInt"), math.floor),
    **dict.fromkeys(("ceiling", "CeilToInt"), math.ceil),
    "TruncToInt": math.trunc,
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": lambda base, power: Fraction(base) ** max(min(power, _LARGEST_POWER), -_LARGEST_POWER),
    "Max": max,
    "Min": min,
    "Abs": abs,
}
_SIGNS: dict[type[ast.operator], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _FUNCTIONS["Rational"],
    ast.FloorDiv: operator.floordiv,
    ast.Pow: _FUNCTIONS["Pow"],
}


def declared(size: Size) -> int | str:
    """An input's size, or a name for it if it is open."""
    if "as_int" in size:
        return int(size["as_int"])
    tree = _parsed(size["as_expr"]["expr_str"])
    return _symbol(tree) or f"a size made of {_symbols_in(tree)[0]}"


def hint(size: Size) -> int:
    """Return what a size was when the program was exported."""
    given = size["as_expr"].get("hint")
    if given is None:
        raise BadInput("a size depends on the data, and the program has no example of it")
    return given if isinstance(given, int) else int(given["as_int"])  # torch 2.1 writes it bare


def value(size: Size, symbols: Mapping[str, int] | None) -> int:
    """Evaluate a size. Where `symbols` do not decide it, it is as it was at the export."""
    if "as_int" in size:
        return int(size["as_int"])
    if symbols is None:
        return hint(size)
    tree = _parsed(size["as_expr"]["expr_str"])
    if not symbols.keys() >= set(_symbols_in(tree)):
        return hint(size)
    return int(_evaluated(tree, symbols))


def solved(sizes: Sequence[tuple[Size, int]]) -> dict[str, int]:
    """The symbols that give these sizes. torch lets an input's size be only a * symbol + b."""
    symbols: dict[str, int] = {}
    for size, wanted in sizes:
        for name in _symbols_in(_parsed(size["as_expr"]["expr_str"]))[:1]:
            zero, one = (value(size, {name: n}) for n in (0, 1))
            symbols.setdefault(name, (wanted - zero) // (one - zero or 1))
    return symbols


def allows(limits: Mapping[str, Any], size: int) -> bool:
    # torch writes 2 for a size with no lower limit, and takes 1 all the same.
    least = limits.get("min_val") or 0
    most = limits.get("max_val") or math.inf
    return bool((least <= 2 or least <= size) and size <= most)


@functools.lru_cache(maxsize=4096)
def _parsed(text: str) -> ast.expr:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, MemoryError):
        raise BadInput(f"the size {text!r:.60} cannot be read") from None


def _symbol(node: ast.expr) -> str:
    """Its name, if the node is a symbol."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            return name
    return ""


def _symbols_in(node: ast.expr) -> list[str]:
    if name := _symbol(node):
        return [name]
    match node:
        case ast.UnaryOp(_, inner):
            return _symbols_in(inner)
        case ast.BinOp(left, _, right):
            return _symbols_in(left) + _symbols_in(right)
        case ast.Call(_, terms):
            return [name for term in terms for name in _symbols_in(term)]
    return []


def _evaluated(node: ast.expr, symbols: Mapping[str, int]) -> Any:
    if name := _symbol(node):
        return symbols[name]
    result = None
    match node:
        case ast.Constant(int() | float() | str() as number):
            return number if isinstance(number, int) else float(number)
        case ast.UnaryOp(ast.USub(), inner):
            return -_evaluated(inner, symbols)
        case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
            result = _SIGNS[type(sign)](_evaluated(left, symbols), _evaluated(right, symbols))
        case ast.Call(ast.Name(name), terms) if name in _FUNCTIONS:
            result = _FUNCTIONS[name](*(_evaluated(term, symbols) for term in terms))
    if result is None or abs(result) >= 2**63:
        raise BadInput(f"padfuzz cannot work out the size {ast.unparse(node)!r:.60}")
    return result
