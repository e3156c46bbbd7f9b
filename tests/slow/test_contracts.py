"""A contract leaves out only what its library gets wrong, refuses, or documents as a limit."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import pytest

from padfuzz import BadInput, Case
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.errors import BackendUnavailable
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.ops import OPS
from padfuzz.model.outcome import Ending
from padfuzz.model.support import beyond_limits, outside
from padfuzz_backends.adapter import UNCHANGED
from padfuzz_backends.contract import DTYPES, MODES, Contract, limit
from padfuzz_backends.dialects import onnx_
from padfuzz_backends.dialects.onnx_model import newest_opset
from padfuzz_backends.registry import BUILTIN
from tests.test_dialects import dropped
from tests.user import CHAINED, plain_case

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("software_vulkan", "no_avx512")]

KEEP = (0, 0)
RANKS = (1, 2, 3, 4, 5, 6, 7, 11, 32)
# Its wheel does not load beside the CPU build of torch.
LABELS = {"torchvision": "torchvision==0.28.0"}
DEVICES = ("cuda", "mps", "directml")

_OPENVINO = (
    "https://docs.openvino.ai/2024/openvino-workflow/running-inference/"
    "inference-devices-and-modes/cpu-device.html"
)
_NO_EAGER_RESULT = limit(
    ["pad"],
    "https://github.com/pytorch/pytorch/blob/main/aten/src/ATen/native/cpu/PaddingKernel.cpp",
    mode=("edge", "reflect"),
    dtype=("bool", "uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"),
)
# Calls that come out right on plain data, though the library does not offer them. A contract's
# own `lacks` have their sources already.
DOCUMENTED = {
    "openvino": [
        limit(tuple(OPS), _OPENVINO, dtype=("float64", "int64", "uint32", "uint64")),
        limit(["cast"], _OPENVINO, to=("float64", "int64")),
    ],
    # These stand in for an eager call, and torch has no such kernels.
    "torch-compile": [_NO_EAGER_RESULT],
    "torch-onnx-export": [_NO_EAGER_RESULT],
}


def pad(contract: Contract, rank: int, mode: str, **fields) -> Case:
    """Of two axes that may be padded, with unequal sizes and sides."""
    shape, pads = [3, 4][:rank], [(1, 2), (2, 0)][:rank]
    ones, kept = [1] * (rank - 2), [KEEP] * (rank - 2)
    if contract.axes and min(contract.axes) == 0:
        return Case(shape + ones, pads + kept, mode, value=1, **fields)
    return Case(ones + shape, kept + pads, mode, value=1, **fields)


def padded(op: str, dtype: str, **fields) -> Case:
    """An operator after a pad, as a search has it."""
    plain = plain_case(op)
    *leading, width = plain.shape
    before = {"op": "pad", "pads": [KEEP] * len(leading) + [(1, 0)]}
    return Case(
        [*leading, width - 1], dtype=dtype, data="mixed", ops=[before, *plain.ops], **fields
    )


def changed(op: str, **fields) -> Case:
    plain = plain_case(op)
    return Case(plain.shape, dtype=plain.dtype, data="mixed", ops=[{**plain.ops[0], **fields}])


def calls(contract: Contract) -> Iterator[Case]:
    """Each mode, dtype, rank, operator, optional field and opset, with the rest kept plain."""
    is_onnx = "opset" in contract.options
    # ONNX has its newest dtypes from opset 21 on, and no way to write another mode.
    spellings = [{"opset": "21"}] if is_onnx else [{}]
    spellings += [{"api": api} for api in contract.options.get("api", ())[1:]]
    for options in spellings:
        for mode in onnx_.CONTRACT.modes if is_onnx else MODES:
            yield from (pad(contract, 3, mode, dtype=dtype, options=options) for dtype in DTYPES)
            yield from (pad(contract, rank, mode, options=options) for rank in RANKS)
    for op in [op for op in CHAINED if op != "pad" and contract.ops]:
        for dtype in OPS[op].dtypes:
            with contextlib.suppress(BadInput):  # its sums would not be exact
                yield padded(op, dtype)
    if "max-pool" in contract.ops:
        yield changed("max-pool", indices=True, storage_order=1)
    if "conv-quantised" in contract.ops:
        yield changed("conv-quantised", weight_dtype="int8")
        yield changed("conv-quantised", per_channel=True)
    for opset in range(10, newest_opset() + 1) if is_onnx else ():
        yield pad(contract, 3, "constant", options={"opset": str(opset)})
        yield padded("conv", "float32", options={"opset": str(opset)})


def widest(contract: Contract) -> Contract:
    options = dict(contract.options)
    if "opset" in options:
        options["opset"] = (*options["opset"], str(newest_opset()))
    return replace(
        contract,
        modes=MODES,
        dtypes=DTYPES,
        gaps={},
        takes={},
        min_rank=0,
        max_rank=32,
        ranks=None,
        ops=contract.ops and tuple(OPS),
        fields=onnx_.CONTRACT.fields if "opset" in options else contract.fields,
        options=options,
    )


def is_right(trial: Trial) -> bool:
    """A rewriter that leaves a model alone has not shown that it knows it."""
    outcome = trial.outcome
    return not trial.kind and outcome.ending is Ending.OK and outcome.tag != UNCHANGED


def unclaimed(runner: Runner) -> list[Case]:
    """The calls outside its contract that the library runs correctly."""
    claimed = runner.contract
    cases = [case for case in calls(claimed) if outside(case, claimed)]
    runner.contract = widest(claimed)
    # A mode that always hangs would cost its timeout in every dtype.
    plain = runner.trials([pad(claimed, 3, mode) for mode in {case.mode for case in cases}])
    hung = {trial.case.mode for trial in plain if trial.kind is Kind.HANG}
    cases = [case for case in cases if case.mode not in hung]
    return [trial.case for trial in runner.trials(cases) if is_right(trial)]


def opened(name: str) -> Runner:
    try:
        return Runner(spec.parse(LABELS.get(name, name)))
    except BackendUnavailable as why:
        if name.endswith(DEVICES):
            pytest.skip(f"no such device: {why}")
        raise


@pytest.mark.parametrize("name", BUILTIN)
def test_no_field_is_dropped(name):
    with opened(name) as runner:
        assert dropped(runner) == []


@pytest.mark.parametrize("name", BUILTIN)
def test_a_contract_claims_all_that_its_library_runs(name):
    with opened(name) as runner:
        contract, right = runner.contract, unclaimed(runner)
    limits = DOCUMENTED.get(name, [])
    assert {outside(case, contract) for case in right if not beyond_limits(case, limits)} == set()
    stale = [each for each in limits if not any(beyond_limits(case, [each]) for case in right)]
    assert stale == []


@pytest.mark.parametrize(
    "narrowing",
    [
        {"modes": ("constant", "edge", "wrap")},
        {"dtypes": ("float32",)},
        {"gaps": {"edge": ("int8",)}},
        {"takes": {"max-pool": ("float32",)}},
        {"max_rank": 6},
        {"fields": ("storage_order", "weight_dtype")},
        {"ops": onnx_.common_ops_and("conv-quantised", "lp-pool", "fold")},
        {"options": {"opset": onnx_.opsets(22)}},
    ],
    ids=lambda narrowing: next(iter(narrowing)),
)
def test_each_way_to_claim_too_little_is_noticed(narrowing):
    with Runner(spec.parse("onnxruntime")) as runner:
        runner.contract = replace(runner.contract, **narrowing)
        assert unclaimed(runner)
