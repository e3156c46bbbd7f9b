"""What a contract says about a case."""

from collections.abc import Sequence

from padfuzz.model import features, format1
from padfuzz.model.case import Case
from padfuzz.model.ops.base import Class
from padfuzz_backends.contract import Contract, Limit


def outside(case: Case, contract: Contract) -> str:
    """What the contract lacks for this case, or "" if the case is supported."""
    if case.after:
        return outside(case._but(after=()), contract)
    if not contract.ops:
        if lack := format1.lacks(contract, case.view, case.observe):
            return lack
    elif case.observe not in contract.observes:
        return f"no {case.observe}"
    elif len(case.chain) > contract.longest:
        return "no chain of operators"
    if case.layout not in contract.layouts:
        return f"no {case.layout} layout"
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        rank, mode = len(x.shape), getattr(op, "mode", "")
        if contract.ops and op.name not in contract.ops:
            return f"no {op.name}"
        if mode and mode not in contract.modes:
            return f"no {mode} mode"
        if x.dtype not in contract.dtypes or x.dtype in contract.gaps.get(mode, ()):
            return f"no {x.dtype}" + (f" in {mode} mode" if mode else "")
        if x.dtype not in contract.takes.get(op.name, (x.dtype,)):
            return f"no {x.dtype} in {op.name}"
        if not contract.min_rank <= rank <= contract.max_rank:
            return f"no rank {rank}"
        if mode in contract.batched and (padding := op.padding(x)):
            batch = max(1, rank - 3)
            if not 2 <= rank <= 5 or padding[0][:batch] != ((0, 0),) * batch:
                return f"{mode} pads only the last 1 to 3 axes, after 1 or 2 batch axes"
        if limit := _met(contract.lacks, case, at):
            return f"no {op.name} with {' and '.join(limit.when)} of that sort ({limit.source})"
    if case.forms[-1].dtype not in contract.dtypes:
        return f"no {case.forms[-1].dtype}"
    for name, value in case.options if not contract.ops else case.spelling:
        if value not in contract.options.get(name, (value,)):
            return f"no {name} {value}"
    return ""


def _met(limits: Sequence[Limit], case: Case, at: int) -> Limit | None:
    name = case.names[at]
    for limit in limits:
        if name in limit.ops and all(
            features.value(case, at, k) in v for k, v in limit.when.items()
        ):
            return limit
    return None


def obligation(case: Case, contract: Contract) -> str:
    """The source that obliges a backend to accept this case, or "" if it may refuse."""
    if case.category is Class.INVALID:
        return ""
    if any(_met(contract.may_refuse, case, at) for at in range(len(case.chain))):
        return ""
    chain = enumerate(zip(case.chain, case.forms))
    open_ones = [at for at, (op, x) in chain if op.category(x) is Class.OPEN]
    sources = [_binding(case, at, contract) for at in open_ones] or [contract.source]
    return sources[0] if all(sources) else ""


def _binding(case: Case, at: int, contract: Contract) -> str:
    if not contract.binding or case.chain[at].computes:
        return ""  # a window has limits of its own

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


def opset(case: Case, contract: Contract) -> int:
    """The opset by whose rules a backend runs a case. The first allows every reading."""
    if "opset" not in contract.options:
        return contract.opset or 1
    return int(dict(case.spelling).get("opset", contract.options["opset"][0]))
