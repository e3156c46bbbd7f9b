"""Read a chain of operators, and check that each can take the output of the one before it."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from padfuzz.model import ops
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.ops.base import Chain, Class, Form, Op

MAX_OPS = 16
_WRONG_LENGTH = f"ops: needs 1 to {MAX_OPS} operators"


def chain_from(given: Iterable[Mapping[str, Any]], x: Form) -> Chain:
    """The operators that a case file's `ops` describe, for the input `x`. Raises BadInput."""
    listed = list(given)
    if len(listed) > MAX_OPS:
        raise BadInput(_WRONG_LENGTH)
    chain = []
    for at, fields in enumerate(listed):
        with naming(f"ops[{at}]"):
            kind = ops.kind_of(fields)
        with naming(label(at, kind.name)):
            op = ops.parse(kind, fields).settled(x)
            out = _output_or_error(op, x, at == len(listed) - 1)
            if isinstance(out, str):
                raise BadInput(out)
        chain.append(op)
        x = out
    return tuple(chain)


def forms_or_error(chain: Chain, x: Form) -> tuple[Form, ...] | str:
    """The form of each operator's input and then of the output, or why the chain cannot run."""
    if not 1 <= len(chain) <= MAX_OPS:
        return _WRONG_LENGTH
    forms = [x]
    for at, op in enumerate(chain):
        out = _output_or_error(op, forms[-1], at == len(chain) - 1)
        if isinstance(out, str):
            return f"{label(at, op.name)}: {out}"
        forms.append(out)
    return tuple(forms)


def label(at: int, name: str) -> str:
    """How an error message refers to an operator of a chain."""
    return f"ops[{at}] ({name})"


@functools.lru_cache(maxsize=1024)  # an edit leaves most of a case as it was
def _output_or_error(op: Op, x: Form, last: bool) -> Form | str:
    return _error(op, x, last) or op.output(x)


def _error(op: Op, x: Form, last: bool) -> str:
    if x.dtype not in op.dtypes:
        return f"dtype: takes {', '.join(op.dtypes)}, not {x.dtype}"
    problem = op.validation_error(x)
    if problem or last:
        return problem
    if op.extra_outputs:
        return f"{op.extra_outputs[0]}: only the last operator may give them"
    if not op.computes and op.category(x) is Class.INVALID:
        return "pads: they have no result for the next operator to take"
    return ""
