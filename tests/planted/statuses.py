"""Faulty code that could earn a green run. The tests of statuses say what each must get."""

import os
import time

import numpy as np

import padfuzz
from padfuzz_backends import About, Adapter, Contract, Script

calls = 0


def _last_cell_lost(x, pads, mode, value):
    y = np.array(padfuzz.pad(x, pads, mode, value))
    struck = mode == "edge" and y.size > 0 and any(before > 0 for before, _ in pads)
    y.reshape(-1)[-1:][:struck] = 0
    return y, struck


def one_fault(x, pads, mode, value):
    return _last_cell_lost(x, pads, mode, value)[0]


def and_an_accident_inside_it(x, pads, mode, value):
    y, struck = _last_cell_lost(x, pads, mode, value)
    return [y][int(struck and x.dtype == np.int16 and x.ndim >= 3)]


def aborts_now_and_then(x, pads, mode):
    global calls
    calls += 1
    if calls % 100 == 0:
        os.abort()
    return padfuzz.pad(x, pads, mode, 0)


class Aborts(Adapter):
    contract = Contract("a test", pace="medium", dtypes=("float32",), modes=("edge", "wrap"))

    def open(self):
        return About("1")

    def script(self, job):
        imports = f"import runpy; pad = runpy.run_path({__file__!a})['aborts_now_and_then']"
        return Script(imports, "y = pad(x, {pads}, {mode})", {"pads": job.pads, "mode": job.mode})


def hangs_late(model):
    global calls
    calls += 1
    if calls >= 20:
        time.sleep(1e6)
    return model


def _weights(model):
    names = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}
    return [t for t in model.graph.initializer if t.name in names and t.data_type == t.FLOAT]


def negates_weights(model):
    from onnx import numpy_helper

    for tensor in _weights(model):
        tensor.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(tensor), tensor.name))
    return model


def _ends_with(model, *ops):
    from onnx import helper

    if _weights(model) and model.graph.node[-1].op_type == "Conv":
        names = [*(f"extra{at}" for at in range(len(ops))), "y"]
        model.graph.node[-1].output[0] = names[0]
        for op, source, result in zip(ops, names, names[1:]):
            model.graph.node.append(helper.make_node(op, [source], [result]))
    return model


def adds_a_negation(model):
    return _ends_with(model, "Neg")


def adds_two_negations(model):
    return _ends_with(model, "Neg", "Neg")


def adds_a_node_that_fails(model):
    """Only a run shows that the index is out of range."""
    from onnx import numpy_helper

    if _weights(model) and model.graph.node[-1].op_type == "Conv":
        _ends_with(model, "Gather").graph.node[-1].input.append("beyond")
        model.graph.initializer.append(numpy_helper.from_array(np.array([10**6]), "beyond"))
    return model


def no_wrap(x, pads, mode, value):
    if mode == "wrap":
        raise NotImplementedError
    return padfuzz.pad(x, pads, mode, value)


def pads_nothing(x, pads, mode, value):
    if np.any(pads):
        raise NotImplementedError
    return x.copy()


def claims_rank_9(x, pads, mode, value):
    return padfuzz.pad(x, pads, mode, value)


claims_rank_9.supports = {"ranks": [2, 9], "modes": ["edge"], "dtypes": ["float32"], "axes": [5]}


def dies_slowly(x, pads, mode, value):
    if mode == "edge" and np.any(pads):
        time.sleep(2)
        os.abort()
    return padfuzz.pad(x, pads, mode, value)
