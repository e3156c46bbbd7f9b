"""A backend writes each field of each operator, or declines it. It never drops one."""

import dataclasses

import pytest

import padfuzz
from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.ops import OPS
from padfuzz.model.support import outside
from tests.needs import needs

# For each field: other values, each with the fields that it needs beside it.
OTHERS = {
    "pads": [{"pads": [[1, 1], [1, 1]]}, {"pads": [[1, 0], [1, 0]]}, {"pads": [[-1, -1], [0, 0]]}],
    "mode": [{"mode": mode} for mode in ("edge", "wrap", "reflect", "symmetric")],
    "value": [{"value": 3}],
    "interior": [{"interior": [0, 0, 1, 1]}],
    "constant_values": [{"constant_values": [[1, 2]] * 4}],
    "end_values": [{"end_values": [[1, 2]] * 4}],
    "stat_length": [{"stat_length": [[1, 2]] * 4}],
    "reflect_type": [{"reflect_type": "odd"}],
    "wrong": [{"wrong": "length"}],
    "other": [{"other": [1, 2, 3, 4]}],
    "kernel": [{"kernel": [3, 2]}],
    "strides": [{"strides": [1, 1]}],
    "dilations": [{"dilations": [2, 2]}],
    "auto_pad": [{"auto_pad": name} for name in ("SAME_UPPER", "SAME_LOWER", "VALID")],
    "groups": [{"groups": 2}],
    "filters": [{"filters": 3}],
    "bias": [{"bias": True}],
    "weights": [{"weights": [1, 2]}],
    "ceil_mode": [{"ceil_mode": True}],
    "indices": [{"indices": True}],
    "storage_order": [{"storage_order": 1}],
    "count_include_pad": [{"count_include_pad": True}],
    "p": [{"p": 1}],
    "output_padding": [{"output_padding": [1, 1]}],
    "output_shape": [{"output_shape": [9, 9]}],
    "zero_point": [{"zero_point": 3}],
    "weight_zero_point": [{"weight_zero_point": 3}],
    "output_zero_point": [{"output_zero_point": 3}],
    "weight_dtype": [{"weight_dtype": "int8"}],
    "per_channel": [{"per_channel": True}],
    "perm": [{"perm": [0, 1, 3, 2]}],
    "trim": [{"trim": [[0, 0], [0, 0], [0, 1], [0, 0]]}],
    "shape": [{"shape": [1, 2, 25, 1]}],
    "to": [{"to": "int8"}],
    "axis": [{"axis": 1}],
    "scale": [{"scale": 0.5}],
}
WINDOW = {"kernel": [2, 2], "strides": [2, 2]}
STARTS = {
    "pad": [{"pads": [[0, 0], [0, 0], [2, 2], [2, 2]]}],
    "numpy-pad": [
        {"pads": [[2, 2], [2, 2]], "mode": mode}
        for mode in ("constant", "linear_ramp", "mean", "reflect")
    ],
    "malformed": [
        {"wrong": "odd", "pads": [[2, 2]] * 5},
        {"wrong": "gradient", "pads": [[2, 2]], "other": [1, 2, 3, 3]},
    ],
    "max-pool": [{**WINDOW, "indices": True}],
    "conv": [{"kernel": [3, 3], "auto_pad": "SAME_UPPER"}],
    "fold": [{**WINDOW, "output_shape": [8, 8]}],
    "transpose": [{"perm": [0, 1, 2, 3]}],
    "slice": [{"trim": [[0, 0], [0, 0], [1, 0], [0, 0]]}],
    "reshape": [{"shape": [1, 2, 1, 25]}],
    "cast": [{"to": "int32"}],
}
WINDOWS = [
    WINDOW,
    {"kernel": [2, 2]},
    {**WINDOW, "pads": [[1, 1], [1, 1]]},
    {**WINDOW, "auto_pad": "SAME_UPPER"},
]


def built(name, fields):
    kind = OPS[name]
    dtype, shape = "float32" if "float32" in kind.dtypes else "uint8", (1, 2, 5, 5)
    if name in ("pad", "numpy-pad") and len(fields["pads"]) == 2:
        fields = {**fields, "pads": [[0, 0], [0, 0], *fields["pads"]]}
    try:
        if name == "fold":
            shape = padfuzz.model.ops.parse(kind, fields).settled(None).input_for((1, 1, 1))
        return Case(shape, dtype=dtype, data="mixed", ops=[{"op": name, **fields}])
    except ValueError:
        return None


def results(case):
    if case.malformed:  # it has none, and each field makes another call of it
        return case
    return [
        (r.y.shape, r.y.dtype, r.y.tobytes(), repr(r.indices))
        for r in padfuzz.model.oracle.readings(case)
    ]


def pairs(name, field):
    """Cases that differ in one field, and so in their result."""
    windowed = "kernel" in OPS[name].per_axis and name != "fold"
    for start in [*STARTS.get(name, [] if windowed else [{}]), *WINDOWS * windowed]:
        for change in OTHERS[field]:
            first, second = built(name, start), built(name, {**start, **change})
            if first and second and results(first) != results(second):
                yield first, second


def dropped(runner):
    def written(case):
        source = None if outside(case, runner.contract) else runner.describe(case)
        return source if source and source.call else case

    return [
        second
        for name in runner.contract.ops or ["pad"]
        for field in dataclasses.fields(OPS[name])
        for first, second in pairs(name, field.name)
        if written(first) == written(second)
    ]


def test_every_field_is_tried():
    fields = {(name, f.name) for name, kind in OPS.items() for f in dataclasses.fields(kind)}
    untried = {field for field in fields if not any(pairs(*field))}
    never = {("fold", "auto_pad"), ("conv-integer", "bias")}  # they have but one value
    assert untried == never


@pytest.mark.parametrize("name", ["numpy", "kernel", "torch-cpu", "onnxruntime", "jax"])
def test_no_field_is_dropped(name):
    needs(name)
    with Runner(spec.parse(name)) as runner:
        assert dropped(runner) == []
