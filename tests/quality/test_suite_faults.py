"""Each planted fault that needs no history, threads or huge case fails the suite.

Most run in this process, straight into the judge, since starting a worker would take longer than
reaching their first failing case. Those that need guard pages, poison or a timeout get a worker.
"""

import functools
import itertools
import os
from dataclasses import replace

import numpy as np
import pytest

from padfuzz import suite
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.model import comparison, support
from padfuzz.model.judge import judge
from padfuzz.model.outcome import Ending, Outcome, Tensor
from padfuzz.suite import onnx_graph
from padfuzz_backends.adapter import Unsupported
from padfuzz_backends.adapters.function import Function
from padfuzz_backends.adapters.onnx_function import OnnxFunction
from tests.planted import (
    backward,
    kernels,
    misleading,
    native,
    operators,
    pairs,
    rough,
    routes,
    statuses,
)
from tests.planted.search import KERNELS, backend

NEED_A_WORKER = ("crash", "hang", "uninitialised", "wrong-gradient")
FACES, READINGS, PACKED, TOGETHER = (
    KERNELS.with_name(f"{name}.py") for name in ("faces", "readings", "packed", "together")
)
IN_PROCESS = {
    **{
        name: getattr(kernels, name)
        for name, truth in kernels.FAULTS.items()
        if truth["kind"] not in NEED_A_WORKER
    },
    **{fault: pairs.kernel(fault) for pair in pairs.PAIRS for fault in pair},
    **{
        name: getattr(misleading, name)
        for name in dir(misleading)
        if name.endswith(("_first", "_later")) and name != "dies_one_call_later"
    },
    "races": kernels.races,
    "one_fault": statuses.one_fault,
    "and_an_accident_inside_it": statuses.and_an_accident_inside_it,
}
del IN_PROCESS["dropped_later"]  # it loses its support, which only recorded results can show
IN_A_WORKER = {
    **{
        name: backend(name)
        for name, truth in kernels.FAULTS.items()
        if truth["kind"] in NEED_A_WORKER
    },
    **{name: backend(name, routes.__file__) for name in routes.FAULTS},
    **{
        name: backend(name, FACES)
        for name in (
            "unwritten_bools_read_as_true",
            "ConvReadsStrayMemory",
            "LeavesDeviceMemoryUnwritten",
            "PoolAbortsOnFourChannels",
        )
    },
    **{name: backend(name, READINGS) for name in ("Keeps", "CropsWhenOptimised", "InfersMore")},
    **{name: backend(name, TOGETHER) for name in ("Crashes", "ModifiesItsInput")},
    **{name: backend(name, misleading.__file__) for name in ("fails_when_read", "slow_and_wrong")},
    **{
        name: "conv:" + backend(name, rough.__file__)
        for name in ("off_by_a_fifth", "off_by_a_cell_in_halves")
    },
    **{
        name: "rewrite:" + backend(name, statuses.__file__)
        for name in ("negates_weights", "adds_a_negation")
    },
    **{name: backward.label(name) for name in backward.FAULTS},
    "dies_slowly": backend("dies_slowly", statuses.__file__),
    "Fuses": backend("Fuses", PACKED),
}
# Where a fault is known to lie in one chain, the others need not be run.
CHAINS = {
    **{name: truth["minimum"].get("names", ("pad",)) for name, truth in routes.FAULTS.items()},
    "ConvReadsStrayMemory": ("conv",),
    "Crashes": ("pad",),
    "ModifiesItsInput": ("pad",),
}
RIGHT = [
    *map(backend, kernels.CORRECT),
    backend("Sound", routes.__file__),
    *backward.RIGHT[:-1],
    "onnx:" + backend("right", operators.__file__),
    *(
        "conv:" + backend(name, rough.__file__)
        for name in ("winograd", "fft", "winograd_in_halves")
    ),
]


class Aborted(BaseException):
    pass


@pytest.fixture
def no_abort(monkeypatch):
    def abort():
        raise Aborted

    monkeypatch.setattr(os, "abort", abort)


@functools.cache
def every_case():
    return [one.case for one in suite.load()]


@functools.cache
def cheapest_first():
    """The calls of models go last, since the planted runtimes are slow on them."""
    drawn = [one.case for one in suite.load() if not one.architecture]
    return drawn + [one.case for one in suite.load() if one.architecture]


@functools.cache
def lone_pads():
    return [case for case in cheapest_first() if not support.outside(case, Function.contract)]


@functools.cache
def onnx_contract():
    adapter = OnnxFunction(backend("right", operators.__file__))
    adapter.open()
    return adapter.contract


def with_chain(names):
    """The cases that `onnx:FILE:F` is given, and that hold these operators in a row."""
    wanted = f" {' '.join(names)} "
    for case in cheapest_first():
        if wanted in f" {' '.join(case.names)} " and not support.outside(case, onnx_contract()):
            yield case


def outcome_of(case, call):
    try:
        arrays = [np.asarray(array) for array in call()]
    except Aborted:
        return Outcome(Ending.CRASH, "SIGABRT")
    except (NotImplementedError, Unsupported):
        return Outcome(Ending.UNSUPPORTED)
    except Exception as error:
        return Outcome(Ending.REFUSED, f"{type(error).__name__}: {error}")
    return Outcome(Ending.OK).with_outputs(dict(zip(case.output_names, map(Tensor.of, arrays))))


def kernel_trial(kernel, case):
    x = case.input()
    before = x.tobytes()
    outcome = outcome_of(case, lambda: [kernel(x, list(case.pads), case.mode, case.value)])
    return judge(case, replace(outcome, modified=x.tobytes() != before), Function.contract)


def runtime_trial(runtime, case):
    def call():
        graph = onnx_graph.graph(case)
        return runtime(graph.model, {"x": case.input(), **graph.feeds})

    return judge(case, outcome_of(case, call), onnx_contract())


def trials_in_a_worker(label, cases, timeout=60):
    with Runner(spec.parse(label), Budget(timeout=timeout)) as runner:
        inside = (case for case in cases if not support.outside(case, runner.contract))
        waiting, batch = [], 8  # it grows, so that a common fault is seen after a few cases
        while waiting := waiting or list(itertools.islice(inside, batch)):
            trials = runner.some(waiting)
            yield from trials
            waiting, batch = waiting[len(trials) :], min(2 * batch, 256)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", IN_PROCESS)
def test_a_faulty_kernel_fails(no_abort, name):
    trials = (kernel_trial(IN_PROCESS[name], case) for case in lone_pads())
    # The right kernel must pass there too, or a mistake in this file would look like a catch.
    failed = next(trial for trial in trials if trial.kind)
    assert kernel_trial(kernels.pads_first, failed.case).kind is None


@pytest.mark.parametrize("name", IN_A_WORKER)
def test_a_faulty_backend_fails(name):
    timeout = 1 if kernels.FAULTS.get(name, {}).get("kind") == "hang" else 30
    cases = cheapest_first()
    if name in CHAINS:
        cases = [case for case in cases if case.names == CHAINS[name]]
    assert any(trial.kind for trial in trials_in_a_worker(IN_A_WORKER[name], cases, timeout))


@pytest.mark.parametrize("name", [name for name, f in native.FAULTS.items() if f.threads == 1])
def test_a_faulty_c_kernel_fails(tmp_path, name):
    trials = trials_in_a_worker(native.planted(tmp_path, name), lone_pads())
    assert any(trial.kind for trial in trials)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", operators.FAULTS)
def test_a_faulty_runtime_fails(no_abort, name):
    runtime = operators.with_faults([name])
    trials = (runtime_trial(runtime, case) for case in with_chain(operators.FAULTS[name]["ops"]))
    failed = next(trial for trial in trials if trial.kind)
    assert runtime_trial(operators.right, failed.case).kind is None


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", operators.CROWD)
def test_the_fortieth_fault_changes_a_result(no_abort, name):
    others = operators.with_faults([other for other in operators.CROWD if other != name])

    def got_worse(case):
        now = comparison.observe(runtime_trial(operators.crowd, case))
        if not now.failed:
            return False
        recorded = comparison.repeatable([comparison.observe(runtime_trial(others, case))])
        return comparison.compare(recorded, now) is not comparison.Difference.SAME

    assert any(map(got_worse, with_chain(operators.FAULTS[name]["ops"])))


@pytest.mark.parametrize("label", RIGHT, ids=lambda label: label.rpartition(":")[2])
@pytest.mark.parametrize("first", [1000, pytest.param(None, marks=pytest.mark.slow)])
def test_a_right_implementation_passes(label, first):
    compared = 0
    for trial in trials_in_a_worker(label, every_case()[:first]):
        assert trial.kind is None and trial.outcome.ending is not Ending.ERROR, trial.case
        compared += trial.compared
    assert compared >= (1 if first else 100)


def test_the_right_c_kernel_passes(tmp_path):
    trials = trials_in_a_worker(native.build(tmp_path), every_case())
    kinds = [trial.kind for trial in trials if trial.kind or trial.compared]
    assert len(kinds) >= 200 and not any(kinds)
