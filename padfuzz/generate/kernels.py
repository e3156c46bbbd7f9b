"""A library may have a kernel for each rank and each way to load it, and each reads a call anew."""

from collections.abc import Iterator

from padfuzz.generate.patterns import BLANK
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.ops.base import Form
from padfuzz.model.ops.window import Window
from padfuzz_backends.contract import LOADING, Contract


def others(case: Case, contract: Contract) -> Iterator[Case]:
    """A window seldom has several readings. One that has is put to each kernel of its operator."""
    for op, x in zip(case.chain, case.forms):
        if isinstance(op, Window) and op.undecided(x):
            cases = [_bare(op, Form((1, 1, *x.shape[2:]), "float32"))]
            for _ in range(3 - len(op.kernel)):
                cases.append(edit.with_new_axis(cases[-1], 2, 1))
            for name in [name for name in LOADING if name in contract.options]:
                values = (None, *contract.options[name][1:])
                cases = [edit.with_option(one, name, value) for one in cases for value in values]
            yield from (one for one in cases if not one.flaw())


def _bare(op: Window, x: Form) -> Case:
    """Only where its windows lie, so that no other fault or refusal hides the answer."""
    bare = type(op)(tuple(op.reach), op.strides, pads=op.pads, auto_pad=op.auto_pad).settled(x)
    return BLANK._but(shape=x.shape, dtype=x.dtype, data="mixed", chain=(bare,))
