"""The gradients of a convolution's weights and bias, and the backward pass of a wrapper."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

from padfuzz import BadInput, Case
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.generate.scope import aimed
from padfuzz.generate.stream import Stream
from padfuzz.model import comparison, oracle, support
from padfuzz.model.case import from_json, to_json
from padfuzz.model.judge import Kind, judge, tensors, wrong_gradient
from padfuzz.model.ops.interpretations import ANY
from padfuzz.model.outcome import Ending, Outcome, Tensor
from padfuzz.model.trigger import can_show
from padfuzz.triage.parts import parts
from padfuzz_backends.dialects.torch_ import CONTRACT as TORCH
from tests.needs import needs
from tests.planted import backward
from tests.planted.search import search
from tests.user import command

CONV = {"op": "conv", "kernel": [2], "pads": [[1, 1]], "bias": True}
WEIGHTS_ONLY = aimed({"observes": "weight-gradient"})


def trained(shape, *ops, **fields):
    return Case(shape, ops=ops, observe="weight-gradient", **fields)


def gradients(case):
    return oracle.weight_gradients(case, next(oracle.readings(case)))


# The input is 1, 2, 3, and the upstream gradient is 1, 2, 3 and so on.
@pytest.mark.parametrize(
    ("ops", "weights", "bias"),
    [
        # The padded input is 0 1 2 3 0.
        ([CONV], [0 + 2 + 6 + 12, 1 + 4 + 9 + 0], 10),
        # It is 2 1 2 3 2.
        ([{**CONV, "mode": "reflect"}], [2 + 2 + 6 + 12, 1 + 4 + 9 + 8], 10),
        # It is 0 5 1 2 3 0, and the windows start at its elements 0, 2 and 4.
        (
            [{"op": "pad", "pads": [[0, 0], [0, 0], [1, 0]], "value": 5}, {**CONV, "strides": [2]}],
            [0 + 2 + 9, 5 + 4 + 0],
            6,
        ),
        # The last output is copied, so the convolution's upstream gradient is 1 2 3 9.
        (
            [CONV, {"op": "pad", "pads": [[0, 0], [0, 0], [0, 1]], "mode": "edge"}],
            [0 + 2 + 6 + 27, 1 + 4 + 9 + 0],
            15,
        ),
        # Before its crop the output has four elements, whose upstream gradient is 0 1 2 3.
        ([{**CONV, "op": "conv-transpose", "pads": [[1, 0]]}], [0 + 2 + 6, 1 + 4 + 9], 6),
    ],
)
def test_the_oracle_gives_the_worked_values(ops, weights, bias):
    found = gradients(trained([1, 1, 3], *ops))
    assert (found.weights.tolist(), found.bias.tolist()) == ([[weights]], [bias])
    assert found.weights.dtype == found.bias.dtype == np.float32


@pytest.mark.parametrize("name", ["torch-cpu", "jax"])
def test_autograd_agrees_with_the_oracle(name):
    needs(name)
    with Runner(spec.parse(name)) as runner:
        stream = Stream(runner.contract, "0", aim=WEIGHTS_ONLY)
        ordinary = (case for case in stream if case.category == "ordinary")
        trials = runner.trials(list(itertools.islice(ordinary, 400 if "torch" in name else 24)))
    assert [trial.case for trial in trials if trial.kind] == []
    for trial in filter(lambda trial: trial.compared, trials):
        found = gradients(trial.case)
        right = [found.weights] if found.bias is None else list(found)
        assert [a.tolist() for a in trial.outcome.arrays()[1:]] == [a.tolist() for a in right]
    assert sum(trial.compared for trial in trials) > 0.9 * len(trials)


@pytest.mark.parametrize(
    ("shape", "ops", "fields", "cause"),
    [
        ([1, 1, 3], [{"op": "max-pool", "kernel": [2]}], {}, "exactly one conv or conv-transpose"),
        ([1, 1, 3], [CONV, CONV], {}, "exactly one"),
        ([1, 1, 3], [CONV, {"op": "relu"}], {}, "relu may not follow"),
        ([1, 1, 3], [CONV], {"dtype": "float16"}, "only in float32 and float64"),
        ([200, 1, 100], [CONV], {}, "not exact in float32"),
    ],
)
def test_a_case_that_cannot_be_judged_is_rejected(shape, ops, fields, cause):
    Case(shape, ops=ops, **fields)
    with pytest.raises(BadInput, match=cause):
        trained(shape, *ops, **fields)


def test_long_sums_need_small_data_where_a_transform_may_round_them():
    rounding = replace(TORCH, winograd=True)
    case = trained([8, 1, 100], CONV)
    assert not support.outside(case, TORCH)
    assert not support.outside(case.but(observe="gradient"), rounding)
    assert "cannot be judged" in support.outside(case, rounding)
    assert not support.outside(case.but(data="mixed"), rounding)


def judged(case, name, error, contract=TORCH):
    outputs = tensors(case, next(oracle.readings(case)), ANY)
    outputs[name] = Tensor.of(outputs[name].array() + np.float32(error))
    return judge(case, Outcome(Ending.OK).with_outputs(outputs), contract)


@pytest.mark.parametrize("name", ["grad_w", "grad_b"])
def test_each_gradient_is_judged_and_stored(name):
    case = trained([1, 1, 3], CONV)
    assert judged(case, name, 0).kind is None
    trial = judged(case, name, 2**-10)
    assert (trial.kind, wrong_gradient(trial)) == (Kind.WRONG_GRADIENT, name)
    stored = comparison.stored(str(comparison.observe(judged(case, name, 1))))
    same, other = (comparison.observe(judged(case, name, error)) for error in (1, 2))
    assert comparison.compare(stored, same) is comparison.Difference.SAME
    assert comparison.compare(stored, other) is comparison.Difference.OUTPUT


def test_rounding_is_allowed_for_but_one_wrong_element_is_not():
    rounding = replace(TORCH, winograd=True)
    case = trained([2, 1, 100], CONV)
    assert judged(case, "grad_w", 0.125, rounding).kind is None
    assert judged(case, "grad_w", 0.5, rounding).kind is Kind.WRONG_GRADIENT


def test_a_bug_in_one_backward_pass_excuses_nothing_in_the_other():
    weights = trained([1, 1, 3], CONV)
    inputs = weights.but(observe="gradient")
    assert not can_show(Kind.WRONG_GRADIENT, weights, inputs)
    assert not can_show(Kind.WRONG_GRADIENT, inputs, weights)
    assert can_show(Kind.WRONG_GRADIENT, weights.but(shape=(0, 1, 3)), weights)


def test_a_pad_after_the_convolution_is_tried_for_its_own_gradient():
    pad = {"op": "pad", "pads": [[0, 0], [0, 0], [0, 1]], "mode": "wrap"}
    trial = judged(trained([1, 1, 3], CONV, pad), "grad_w", 1)
    tried = [(case.shape, case.names, case.observe) for case, _ in parts(trial, [], TORCH)]
    assert ((1, 1, 4), ("pad",), "gradient") in tried


def test_a_case_file_keeps_the_observation():
    case = trained([1, 1, 3], CONV)
    assert from_json(json.loads(json.dumps(to_json(case)))) == case


def test_a_search_gives_them_a_modest_share_of_every_sort_of_convolution():
    cases = list(itertools.islice(Stream(TORCH, "0"), 4000))
    convolutions = [case for case in cases if any(op.trainable for op in case.chain)]
    own = [case for case in cases if case.observe == "weight-gradient"]
    assert 0.04 < len(own) / len(convolutions) < 0.25
    assert {("conv",), ("pad", "conv"), ("conv-transpose",)} <= {case.names for case in own}
    assert {case.mode for case in own if case.names == ("conv",)} == set(TORCH.modes)


def test_only_narrows_a_search_to_them():
    cases = list(itertools.islice(Stream(TORCH, "0", aim=WEIGHTS_ONLY), 300))
    assert [case.observe for case in cases] == ["weight-gradient"] * 300


def test_check_shows_the_wrong_gradient_and_verifies_its_repro(tmp_path):
    flags = ("--shape=1x1x3", "--op=conv kernel=2 pads=1:0", "--out=run", "-b")
    label = backward.label("weights_see_the_pads_swapped")
    assert command(tmp_path, "check", "--observe=gradient", *flags, label).status == 0
    done = command(tmp_path, "check", "--observe=weight-gradient", *flags[:2], "-b", label)
    assert done.status == 1
    assert "expected weight gradient" in done.out and "upstream gradient" in done.out
    (repro,) = tmp_path.glob("reports/*/findings/*/repro.py")
    assert "expected = [[[8.0, 14.0]]]" in repro.read_text()


def write_wrapper(folder, lines):
    path = folder / "mine.py"
    head = "from tests.planted.backward import conv, conv_backward, SUPPORTS\n"
    root = f"import sys; sys.path.append({str(backward.ROOT)!r})\n"
    path.write_text(f"{root}{head}conv.supports = dict(SUPPORTS)\n{lines}\n")
    return f"conv:{path}:conv"


@pytest.mark.parametrize(
    ("lines", "observes"),
    [
        ("", ["values"]),
        ("conv.backward = conv_backward", ["values", "gradient", "weight-gradient"]),
        ("conv.backward = conv_backward; conv.supports['observes'] = ['gradient']", ["gradient"]),
    ],
)
def test_a_wrapper_is_asked_only_for_what_it_has(lines, observes, tmp_path):
    with Runner(spec.parse(write_wrapper(tmp_path, lines))) as runner:
        assert list(runner.contract.observes) == observes


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("conv.backward = lambda grad, x, w: 0", "conv.backward(grad, x, w, strides=..., pads="),
        ("conv.supports['observes'] = ['gradient']", "observes: 'gradient' is not one of values"),
    ],
)
def test_a_wrapper_that_does_not_fit_is_told_why(lines, cause, tmp_path):
    done = command(tmp_path, "fuzz", "--cases=10", "-b", write_wrapper(tmp_path, lines))
    assert done.status == 2
    assert cause in " ".join(done.err.split())


def test_an_error_of_the_whole_backward_pass_is_one_finding(tmp_path):
    lines = (
        "def backward(grad, x, w, strides, pads):\n"
        "    if pads[-1][1]: raise ValueError('no pad at the end')\n"
        "    return conv_backward(grad, x, w, strides, pads)\n"
        "conv.backward = backward"
    )
    (finding,) = search(write_wrapper(tmp_path, lines), 400).findings
    assert (finding.kind, finding.case.observe) == ("refused", "gradient")
