"""Real bugs that a search once could not reach: under jax.jit, with a crop, huge, or rounded up."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

import padfuzz
from benchmarks.rediscovery import faults
from padfuzz import BadInput, Case
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.generate.scope import Aim
from padfuzz.generate.stream import Stream
from padfuzz.model import diagnosis, features, rewrites, rewritten, support
from padfuzz.model.judge import Kind, judge
from padfuzz.model.ops.base import Class
from padfuzz.model.ops.interpretations import SKIPS_OVERHANG
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.suite import encoding
from padfuzz_backends.adapters.tensorflow_ import TensorFlow
from padfuzz_backends.dialects import jax_, onnx_, torch_
from tests.needs import needs

KNOWN = {fault.name: fault.case for fault in faults.load()}
POOLS = ("max-pool", "average-pool", "lp-pool")


def drawn(contract, count, **aim):
    return list(itertools.islice(Stream(contract, "0", aim=Aim(**aim)), count))


def window(op, pads, size=5, **fields):
    return Case([1, 1, size], ops=[{"op": op, "kernel": [2], "pads": [pads], **fields}])


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("xla-folds-a-crop-into-a-window", [1, 2.5]),
        ("xla-pool-with-a-crop", [2, 3, 4]),
        ("ort-divisor-counts-overhang", [1.5, 3.5, 5]),
    ],
)
def test_the_oracle_gives_the_right_values_of_a_real_bug(name, right):
    assert padfuzz.expected(KNOWN[name])[0].ravel().tolist() == right


def test_a_size_that_overflows_under_xla_must_be_refused():
    case = KNOWN["tensorflow-xla-size-overflow"]
    assert case.category is Class.INVALID and not support.outside(case, TensorFlow.contract)
    assert judge(case, Outcome(Ending.REFUSED), TensorFlow.contract).passed
    assert judge(case, Outcome(Ending.CRASH), TensorFlow.contract).kind is Kind.CRASH


def test_jax_runs_under_a_plain_jit_unless_the_case_says_otherwise():
    needs("jax")
    case = KNOWN["xla-folds-a-crop-into-a-window"]
    eager = case.but(options=(("jit", "off"),))
    with Runner(spec.parse("jax"), Budget(timeout=120)) as runner:
        assert "jax.jit(f)(" in runner.describe(case).call
        assert "jit" not in runner.describe(eager).call
        assert runner.trial(eager).outcome.y.array().ravel().tolist() == [1, 2.5]
        spelt = [dict(one.options) for one in drawn(runner.contract, 500)]
        assert 5 < sum("jit" in options for options in spelt) < 50
        assert 5 < sum("optimiser" in options for options in spelt) < 50
        if runner.environment.version == "0.10.2":
            packed = runner.some([case, KNOWN["xla-conv-crop"]], bulk=True, packed=2)[0]
            assert packed.outcome.y.array().ravel().tolist() == [1.5, 2.5]


@pytest.mark.parametrize("op", [*POOLS, "unfold"])
@pytest.mark.parametrize("pads", [(-1, 0), (0, -2), (-2, 1), (1, -1), (-1, -1)])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_negative_pad_is_a_slice_before_the_window(op, pads, stride):
    trim = {"op": "slice", "trim": [(0, 0), (0, 0), [max(-pad, 0) for pad in pads]]}
    for more in ({}, {"ceil_mode": True}) if op in POOLS else ({},):
        cropping = window(op, pads, strides=[stride], **more)
        padding = window(op, [max(pad, 0) for pad in pads], strides=[stride], **more)
        sliced = Case([1, 1, 5], ops=[trim, *padding.ops])
        results = [[y.tolist() for y in padfuzz.expected(one)] for one in (cropping, sliced)]
        assert results[0] == results[1]


@pytest.mark.parametrize("op", ["conv", "max-pool", "average-pool", "unfold"])
def test_jax_must_accept_a_crop_within_the_axis(op):
    assert "stablehlo" in support.obligation(window(op, (-1, 1)), jax_.CONTRACT)
    assert not support.obligation(window(op, (-6, 4)), jax_.CONTRACT)  # past the axis
    assert not support.obligation(window(op, (-2, -2)), jax_.CONTRACT)  # no window fits


@pytest.mark.parametrize("contract", [onnx_.CONTRACT, torch_.CONTRACT], ids=["onnx", "torch"])
def test_a_backend_that_declares_no_crops_gets_none_in_a_pool(contract):
    assert support.outside(window("max-pool", (-1, -1)), contract) == "no negative pads in max-pool"
    assert not any(op.has_optional_crop for case in drawn(contract, 1500) for op in case.chain)


def test_a_transposed_convolution_still_takes_no_negative_pad():
    with pytest.raises(BadInput, match="none may be negative"):
        window("conv-transpose", (-1, 0))


def test_a_crop_that_is_folded_into_a_pool_makes_no_valid_onnx_model():
    crop = {"op": "pad", "pads": [(0, 0), (0, 0), (-1, 0)]}
    case = Case([1, 1, 5], ops=[crop, {"op": "max-pool", "kernel": [2]}])
    folded = Outcome(Ending.OK, chain=window("max-pool", (-1, 0)).ops)
    assert rewritten.evaluated(case, folded, onnx_.CONTRACT).message.startswith("Invalid model")
    assert rewrites.folded(case.chain, 0, case.forms[0]) is None


def test_jax_gets_crops_in_each_window_and_pads_that_xla_could_fold():
    cases = drawn(jax_.CONTRACT, 4000)
    for op in jax_.CONTRACT.crops:
        assert sum(one.names == (op,) and one.chain[0].has_crop for one in cases) >= 5, op
    for op, fill in (("conv", 0), ("average-pool", 0), ("max-pool", -np.inf)):
        pairs = [one for one in cases if one.names == ("pad", op) and one.chain[0].value == fill]
        spread = [one for one in pairs if one.chain[0].interior]
        assert sum(features.value(one, 0, "crop") for one in spread) >= 3, op


def test_ceil_mode_often_gets_a_window_to_round_up():
    pools = [one for one in drawn(onnx_.CONTRACT, 5000) if one.names == ("average-pool",)]
    asked = [one.chain[0].questions(one.forms[0]) for one in pools]
    assert sum(SKIPS_OVERHANG.question in questions for questions in asked) >= 5


def test_a_size_that_overflows_is_drawn_in_every_spelling():
    contract = replace(TensorFlow.contract, ops=("pad",))
    huge = [one for one in drawn(contract, 1500, huge=True) if one.observe == "sample"]
    overflowing = {one.options for one in huge if one.category is Class.INVALID}
    others = [("execution", "function"), ("execution", "xla"), ("onednn", "off")]
    assert overflowing == {(), *((option,) for option in others)}
    assert {bool(one.options) for one in huge if one.category is Class.ORDINARY} == {False, True}


OVERFLOWS = """import numpy as np
from padfuzz_backends import About, Adapter, Contract, Script

class Library(Adapter):
    options = {"execution": ("eager", "xla"), "sizes": ("long", "short")}
    contract = Contract("a test", options=options)

    def open(self):
        return About("1")

    def script(self, job):
        if job.options["execution"] == "xla" and max(map(max, job.pads)) > 2**30:
            return Script("", "y = x")
        return Script("", "y = np.pad(x, {pads})", {"pads": job.pads})
"""


def test_a_huge_finding_keeps_only_the_spelling_that_it_needs(tmp_path):
    (tmp_path / "library.py").write_text(OVERFLOWS)
    options = {"execution": "xla", "sizes": "short"}
    case = Case([1, 1], [(0, 2**32 - 1)] * 2, observe="sample", options=options)
    (tmp_path / "case.json").write_text(json.dumps(encoding.encode(case)))
    library = f"{tmp_path / 'library.py'}:Library"
    run = padfuzz.replay([tmp_path / "case.json"], [library], out=tmp_path / "run")
    (finding,) = run.findings
    assert finding.case.options == (("execution", "xla"),)
    assert finding.predicts(case) and not finding.predicts(case.but(options=()))


@pytest.mark.parametrize(
    ("crop", "gap", "pads", "stride", "meets"),
    [
        ((-1, 0), 0, (1, 0), 1, True),
        ((-1, 0), 0, (0, 1), 1, False),  # the other side
        ((0, -1), 0, (0, 1), 2, False),  # no window reads that pad
        ((-2, 0), 1, (1, 0), 1, False),  # it lies on an interior cell
        ((-2, 0), 1, (2, 0), 1, True),
    ],
)
def test_cancelling_a_crop_matters_only_where_the_padding_covers_cropped_input(
    crop, gap, pads, stride, meets
):
    pad = {"op": "pad", "pads": [(0, 0), (0, 0), crop], "interior": [0, 0, gap], "value": -np.inf}
    pool = {"op": "max-pool", "kernel": [max(pads) + 1], "pads": [pads], "strides": [stride]}
    case = Case([1, 1, 5], data=[9, 1, 2, 3, 8], ops=[pad, pool])
    assert features.value(case, 0, "crop_meets_padding") is meets
    if meets:
        assert diagnosis.by_id("max-pool/crop-cancelled").shows(case)
