"""What worked against the release of format 1 still works. That release wrote `corpus/`."""

import dataclasses
import inspect
import json
import pickle
import shutil
from pathlib import Path

import pytest

import padfuzz
from padfuzz import Case
from padfuzz.store import casefile
from padfuzz_backends import About, Binding, Contract, Job, Script
from tests.user import command

HERE = Path(__file__).parent
FIELDS = ["shape", "pads", "mode", "dtype", "value", "data", "layout", "options"]
LEAD = ((0, 0), (0, 0))
SIGNATURES = {
    padfuzz.fuzz: "backends time cases seed jobs timeout out corpus resume scheduler max_cells",
    padfuzz.replay: "paths backends builtin strict timeout out max_cells",
    padfuzz.check: "cases backends timeout out",
    padfuzz.minimise: "case backend timeout out",
    padfuzz.load_case: "path max_cells",
}
POSITIONAL = {
    Case: " ".join(FIELDS[:-1]),
    Job: "shape dtype pads mode value layout options",
    About: "version device library tracker",
    Script: "imports call args load setup note model bits expose",
    Binding: "cases modes source",
    Contract: "source modes dtypes gaps min_rank max_rank batched layouts",
}
FLAGS = {
    "fuzz": "-b --time --cases --seed --jobs --timeout --out --corpus "
    "--resume --scheduler --max-cells",
    "replay": "--builtin -b --strict --timeout --out --max-cells",
    "check": "--shape --mode --dtype --value --pads --torch-pad --onnx-pads -b --timeout --out",
    "accept": "--corpus --link",
    "bisect": "-b --from --to --timeout --out --max-cells",
}


def test_arguments_and_flags_remain(tmp_path):
    for function, names in SIGNATURES.items():
        assert set(names.split()) <= inspect.signature(function).parameters.keys()
    for kind, names in POSITIONAL.items():
        assert list(inspect.signature(kind).parameters)[: len(names.split())] == names.split()
    for name, flags in FLAGS.items():
        assert set(flags.split()) <= set(
            command(tmp_path, name, "-h").out.replace(",", " ").split()
        )


def test_a_lone_pad_keeps_its_fields_and_its_format():
    given = ((1, 2, 3), (*LEAD, (1, 2)), "wrap", "float32", 0.0, "ramp", "contiguous")
    options = (("opset", "21"),)
    case = Case(*given, options=options)
    assert [field.name for field in dataclasses.fields(case)] == FIELDS
    assert dataclasses.astuple(case) == (*given, options)
    assert dataclasses.replace(case, data="negative").data == "negative"
    assert pickle.loads(pickle.dumps(case)) == eval(repr(case)) == case
    assert case.padded_shape == (1, 2, 6)
    assert '"format": 1' in casefile.dumps(case) and '"ops"' not in casefile.dumps(case)


PAD = {"op": "pad", "pads": [*LEAD, (0, 1)], "mode": "edge"}
CONV = {"op": "conv", "kernel": [2], "weights": "diagonal"}


@pytest.mark.parametrize(
    ("stored", "meant"),
    [
        ({"route": "module"}, {"ops": [PAD], "options": {"call": "module"}}),
        ({"route": "gradient"}, {"ops": [PAD], "observe": "gradient"}),
        ({"route": "shape-inference"}, {"ops": [PAD], "observe": "shape"}),
        ({"route": "conv", "window": [2]}, {"ops": [{**CONV, "pads": [(0, 1)], "mode": "edge"}]}),
        (
            {"route": "conv", "window": [2], "options": {"padding": "same"}},
            {"ops": [{**CONV, "auto_pad": "SAME_UPPER", "mode": "edge"}]},
        ),
        ({"route": "pad-conv", "window": [2]}, {"ops": [PAD, CONV]}),
        (
            {"route": "pad-averagepool", "window": [2]},
            {"ops": [PAD, {"op": "average-pool", "kernel": [2]}]},
        ),
        (
            {"route": "pad-maxpool", "window": [4], "pads": [[0, 0]] * 3, "mode": "constant"},
            {"ops": [{"op": "max-pool", "kernel": [4]}]},
        ),
    ],
)
def test_each_route_of_format_1_opens_as_the_call_that_it_stood_for(tmp_path, stored, meant):
    path, case = tmp_path / "case.json", Case([1, 2, 3], **meant)
    pad = {"format": 1, "shape": [1, 2, 3], "pads": PAD["pads"], "mode": "edge"}
    path.write_text(json.dumps({**pad, **stored}))
    assert padfuzz.load_case(path) == case
    path.write_text(casefile.dumps(case))
    assert padfuzz.load_case(path) == case
    assert ('"format": 1' in path.read_text()) == ("window" not in stored)


@pytest.mark.parametrize(
    "backend",
    [
        "kernels.py:three_faults",
        pytest.param("kernels.py:three_faults_without_a_name", marks=pytest.mark.slow),
        "kernels.py:aborts_on_a_crop",
        # These two are third-party adapters with contracts.
        pytest.param("routes.py:FusedConvDropsTheFill", marks=pytest.mark.slow),
        "routes.py:SamePadsTheWrongSide",
    ],
)
def test_accepted_faults_stay_known_under_their_ids_and_accept_updates_them(tmp_path, backend):
    shutil.copytree(HERE / "corpus", tmp_path / "corpus")
    records = [casefile.read_entry(path).known for path in (tmp_path / "corpus").iterdir()]
    ids = {record.id for record in records if record.backend == backend}
    label = f"{HERE.parent / 'planted'}/{backend}"
    run = padfuzz.fuzz(
        [label], cases=2000, seed=5, jobs=1, out=tmp_path / "run", corpus=tmp_path / "corpus"
    )
    assert {(f.id, f.status) for f in run.findings} == {(name, "known") for name in ids}
    assert run.exit_status == 0
    assert command(tmp_path, "accept", "run").out.count("updated in") == len(ids)
    assert all(
        casefile.read_entry(tmp_path / "corpus" / f"{name}.json").known.trigger for name in ids
    )
    assert command(tmp_path, "replay", "-b", label).status == 0
