"""Lint for the tricks that ruff has no rule for: `python tools/plain_code.py`, from the root.

A line that really needs one says why, in a comment that starts with `# needed:`.
"""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

PACKAGES = ("padfuzz", "backends")  # in which a class's name has one meaning
SCRIPTS = ("tools", "benchmarks", "docs")

PRODUCT = "a condition is written as a product; use `if`"
EMPTY_LOOP = "a condition is written as a loop over nothing; use `if`"
HIDDEN_STATE = "state is reached through vars() or __dict__; use a declared attribute"

_REASON = re.compile(r"# needed: \S")
_PREDICATES = ("all", "any", "bool", "callable", "hasattr", "isinstance", "issubclass")


class Complaint(NamedTuple):
    path: Path
    line: int
    text: str


def complaints(root: Path) -> list[Complaint]:
    found = []
    classes = defaultdict(list)
    for folder in (*PACKAGES, *SCRIPTS):
        for file in (root / folder).rglob("*.py"):
            path = file.relative_to(root)
            source = file.read_text("utf-8")
            lines = source.split("\n")
            tree = ast.parse(source, path)
            for node, text in _tricks(tree, flags=set()):
                if not _REASON.search(lines[node.lineno - 1]):
                    found.append(Complaint(path, node.lineno, text))
            if folder in PACKAGES:
                for node in ast.walk(tree):
                    if isinstance(node, ast.ClassDef):
                        classes[node.name].append((path, node.lineno, lines[node.lineno - 1]))
    for name, places in classes.items():
        unexplained = [(path, line) for path, line, text in places if not _REASON.search(text)]
        if len(unexplained) > 1:
            text = f"another class is named {name} too"
            found += [Complaint(path, line, text) for path, line in unexplained]
    return sorted(set(found))


def _tricks(node: ast.AST, flags: set[str]) -> Iterator[tuple[ast.expr | ast.stmt, str]]:
    """The tricks in and under a node. `flags` are the variables there that hold a condition."""
    match node:
        case ast.FunctionDef():
            flags = _flags(node)
        case ast.BinOp(op=ast.Mult()):
            if _is_condition(node.left, flags) or _is_condition(node.right, flags):
                yield node, PRODUCT
        case ast.AugAssign(op=ast.Mult()) if _is_condition(node.value, flags):
            yield node, PRODUCT
        case ast.For(iter=ast.IfExp() as choice):
            if _is_empty(choice.body) or _is_empty(choice.orelse):
                yield node, EMPTY_LOOP
        case ast.Call(func=ast.Name("vars"), args=[_]) | ast.Attribute(attr="__dict__"):
            yield node, HIDDEN_STATE
    for child in ast.iter_child_nodes(node):
        yield from _tricks(child, flags)


def _flags(function: ast.FunctionDef) -> set[str]:
    """The function's `bool` parameters, and the variables to which it assigns a condition."""
    flags: set[str] = set()
    for node in ast.walk(function):
        match node:
            case ast.arg(arg=name, annotation=ast.Name("bool")):
                flags.add(name)
            case ast.Assign(targets=[ast.Name(name)]) if _is_condition(node.value, flags):
                flags.add(name)
    return flags


def _is_condition(node: ast.expr, flags: set[str]) -> bool:
    match node:
        case ast.Compare() | ast.UnaryOp(op=ast.Not()) | ast.BoolOp(op=ast.And()):
            return True
        case ast.BoolOp():  # `size or 1` is a default, and no condition
            return any(_is_condition(value, flags) for value in node.values)
        case ast.Call(func=ast.Name(name)):
            return name in _PREDICATES
        case ast.Name(name):
            return name in flags
    return False


def _is_empty(node: ast.expr) -> bool:
    return isinstance(node, ast.List | ast.Tuple) and not node.elts


def main() -> int:
    found = complaints(Path.cwd())
    for complaint in found:
        print(f"{complaint.path}:{complaint.line}: {complaint.text}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
