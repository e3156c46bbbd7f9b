"""What a contract says about a case."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from padfuzz.model import edit, features, values
from padfuzz.model.case import Case, require_exact
from padfuzz.model.ops import OPS
from padfuzz.model.ops.base import Class, Form, Inexact, Op
from padfuzz.model.ops.interpretations import BY_ID, Rules
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz.model.ops.window import Window
from padfuzz_backends.contract import Contract, Limit

Trait = tuple[str, Any]  # a key of `supports`, with one value
_CLASSES = list(Class)
_OWNED = {o for op in OPS.values() if issubclass(op, StandaloneOp) for o in op.spellings}
_ODD_FLOATS = ("minus_zero", "nan", "infinite", "subnormal")

# The generator asks about a case, and soon afterwards the runner does. A contract has no hash,
# so functools.lru_cache cannot keep these answers.
_answers: dict[bytes, tuple[Contract, str]] = {}  # by the case's identity
_MOST_ANSWERS = 16384


def outside(case: Case, contract: Contract) -> str:
    """What the contract lacks for this case, or "" if the case is supported."""
    asked_of, lack = _answers.get(case.identity, (None, ""))
    if asked_of is not contract:
        lack = _outside(case, contract)
        if len(_answers) >= _MOST_ANSWERS:
            _answers.clear()
        _answers[case.identity] = contract, lack
    return lack


def _outside(case: Case, contract: Contract) -> str:
    if case.observe != case.observed.asks_for:
        return outside(case.but(observe=case.observed.asks_for), contract)
    if case.observe not in contract.for_chain(case.names).observes:
        return f"no {case.observe}"
    if not (contract.ops or case.is_single_pad):
        return "no such operators"
    if len(case.chain) > contract.longest:
        return "no chain of operators"
    each = [contract.for_chain([name]) for name in case.names]
    contract = contract.for_chain(case.names)
    if case.layout not in contract.layouts:
        return f"no {case.layout} layout"
    for op, x, own in zip(case.chain, case.forms, each):
        if lack := _lack(op, x, own):
            return lack
    if lack := beyond_limits(case, contract.lacks):
        return lack
    if case.forms[-1].dtype not in each[-1].dtypes:
        return f"no {case.forms[-1].dtype}"
    if case.category not in contract.classes:
        return f"no {case.category} cases"
    if not contract.empty and has_empty(case):
        return "no empty tensors"
    if not contract.nonfinite and _has_nonfinite(case):
        return "no NaN or infinity"
    if contract.plain_floats:
        for sort in _ODD_FLOATS:
            if _has_value(case, sort):
                return f"no promise about a value that is {values.SORTS[sort][0]}"
    for name, value in case.options:
        if not contract.has_option(name, value):
            return f"no {name} {value}"
    if not all(contract.options.values()):
        return "no spelling that suits all of these operators"
    return too_rough(case) if contract.winograd else ""


def too_rough(case: Case) -> str:
    try:
        require_exact(case, winograd=True)
    except Inexact as why:
        return f"it cannot be judged: {why}"
    return ""


def _lack(op: Op, x: Form, contract: Contract) -> str:
    rank = len(x.shape)
    mode = op.pad_mode
    if contract.ops and op.name not in contract.ops:
        return f"no {op.name}"
    for name in op.optional:
        if getattr(op, name) and name not in contract.fields:
            return f"no {name} in {op.name}"
    if op.has_optional_crop and op.name not in contract.crops:
        return f"no negative pads in {op.name}"
    if mode and mode not in contract.modes and mode not in op.own_modes:
        return f"no {mode} mode"
    if x.dtype not in contract.dtypes or x.dtype in contract.gaps.get(mode, ()):
        return f"no {x.dtype}" + (f" in {mode} mode" if mode else "")
    if x.dtype not in contract.takes.get(op.name, (x.dtype,)):
        return f"no {x.dtype} in {op.name}"
    listed = not contract.ranks or rank in contract.ranks
    if not (listed and contract.min_rank <= rank <= contract.max_rank):
        return f"no rank {rank}"
    if mode in contract.batched and (padding := op.padding(x)):
        batch = max(1, rank - 3)
        if not 2 <= rank <= 5 or padding[0][:batch] != ((0, 0),) * batch:
            return f"{mode} pads only the last 1 to 3 axes, after 1 or 2 batch axes"
    if contract.axes is not None and (padding := op.padding(x)):
        for axis, pair in enumerate(padding[0]):
            if pair != (0, 0) and axis not in contract.axes and axis - rank not in contract.axes:
                return f"no pads on axis {axis} of {rank}"
    return ""


def beyond_limits(case: Case, limits: Sequence[Limit]) -> str:
    if not limits:
        return ""
    for at, name in enumerate(case.names):
        if limit := _met(limits, case, at):
            return f"no {name} with {' and '.join(limit.when)} of that sort ({limit.source})"
    return ""


def has_undeclared_crop(case: Case, contract: Contract) -> bool:
    return any(op.has_optional_crop and op.name not in contract.crops for op in case.chain)


def has_empty(case: Case) -> bool:
    """Whether the input, or any operator's output, has no cells."""
    return any(0 in x.shape for x in case.forms)


def _has_value(case: Case, sort: str) -> bool:
    """Whether the case has a value of that sort, in its input or as a fill."""
    fills = ((fill, case.forms[at].dtype) for at, fill in edit.fills(case).items())
    test = values.SORTS[sort][1]
    return any(test(*fill) for fill in fills) or bool(features.value(case, 0, f"data_{sort}"))


def _has_nonfinite(case: Case) -> bool:
    return _has_value(case, "nan") or _has_value(case, "infinite")


def traits(case: Case) -> set[Trait]:
    """What a case asks of a backend, in the keys of `supports`."""
    rank = len(case.shape)
    empty = has_empty(case)
    padded = [axis for axis, pair in enumerate(case.pads, -len(case.pads)) if pair != (0, 0)]
    return {
        *(("ops", name) for name in case.names),
        *(("axes", axis) for axis in padded),
        *[("empty", True)] * empty,
        *[("nonfinite", True)] * _has_nonfinite(case),
        ("modes", case.mode),
        ("dtypes", case.dtype),
        ("ranks", rank),
        ("layouts", case.layout),
        ("classes", str(case.category)),
        ("observes", case.observed.asks_for),
    }


def offered(contract: Contract) -> dict[str, Sequence[Any]]:
    """Each key's values in a contract."""
    ranks = range(contract.min_rank, contract.max_rank + 1)
    return {
        "modes": contract.modes,
        "dtypes": contract.dtypes,
        "ranks": [rank for rank in contract.ranks or ranks if rank in ranks],
        "axes": range(-32, 0) if contract.axes is None else contract.axes,
        "layouts": contract.layouts,
        "classes": contract.classes,
        "empty": [True] * contract.empty,
        "nonfinite": [True] * contract.nonfinite,
        "ops": contract.ops or ("pad",),
        "observes": contract.observes,
    }


def spellings(contract: Contract, names: Sequence[str]) -> Mapping[str, Sequence[str]]:
    """Those of a contract's options that can make a difference to a chain."""
    options = contract.for_chain(names).options.items()
    kind = OPS[names[0]]
    if issubclass(kind, StandaloneOp):
        return {k: v for k, v in options if k in (*kind.spellings, *kind.shares)}
    return {k: v for k, v in options if k not in _OWNED}


def _met(limits: Sequence[Limit], case: Case, at: int) -> Limit | None:
    name = case.names[at]
    for limit in limits:
        if name not in limit.ops:
            continue
        for feature, wanted in limit.when.items():
            if features.value(case, at, feature) not in wanted:
                break
        else:
            return limit
    return None


def obligation(case: Case, contract: Contract) -> str:
    """The source that obliges a backend to accept this case, or "" if it may refuse."""
    if case.category is Class.INVALID:
        return ""
    if any(_met(contract.may_refuse, case, at) for at in range(len(case.chain))):
        return ""
    chain = enumerate(zip(case.chain, case.forms))
    known = rules(case, contract)
    open_ones = [at for at, (op, x) in chain if op.category(x, known) is Class.OPEN]
    sources = [_binding(case, at, contract) for at in open_ones] or [contract.source]
    return sources[0] if all(sources) else ""


def _binding(case: Case, at: int, contract: Contract) -> str:
    if case.chain[at].computes:
        return _binding_of_window(case, at, contract)
    if not contract.binding:
        return ""

    def has(*names: str) -> bool:
        return any(features.value(case, at, name) for name in names)

    mode = features.value(case, at, "mode")
    # With nothing left of an axis, a mode that copies has nothing to go by.
    unclear = (
        has("crop_past")
        if mode == "constant"
        else has("mixed_signs", "cropped_away", "empty_padded")
    )
    covered = {
        "all": True,
        "crop": has("crop") and not (unclear or has("oversize")),
        "oversize": has("oversize") and not has("crop", "empty"),
    }
    return next((b.source for b in contract.binding if mode in b.modes and covered[b.cases]), "")


def _binding_of_window(case: Case, at: int, contract: Contract) -> str:
    """An open window must be accepted only if a crop within its axis is all that makes it open."""
    op = case.chain[at]
    x = case.forms[at]
    if not isinstance(op, Window) or op.name not in contract.crops or not op.has_crop:
        return ""
    past_the_axis = any(min(before, after) < -n for n, before, after in op.axes(x))
    if past_the_axis or op.questions(x, rules(case, contract)):
        return ""
    return contract.crops[op.name]


def rules(case: Case, contract: Contract) -> Rules:
    opsets = contract.for_chain(case.names).options.get("opset")
    opset = int(dict(case.options).get("opset", opsets[0])) if opsets else contract.opset
    return rules_at(opset, contract)


def rules_at(opset: int, contract: Contract) -> Rules:
    return _rules(opset, contract.winograd, *contract.readings)


@functools.lru_cache(maxsize=256)
def _rules(opset: int, winograd: bool, *held: str) -> Rules:
    return Rules(opset, winograd, frozenset([BY_ID[interpretation] for interpretation in held]))


def category(case: Case, contract: Contract) -> Class:
    """The class of a case under the readings that this backend may take."""
    known = rules(case, contract)
    return max([op.category(x, known) for op, x in zip(case.chain, case.forms)], key=_CLASSES.index)
