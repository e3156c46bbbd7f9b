"""`padfuzz export`, and its tests in the hands of ONNX's own runner."""

import json
import unittest

import pytest

import padfuzz
from padfuzz import suite
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from tests.user import command

onnx = pytest.importorskip("onnx")
from onnx.backend.base import Backend, BackendRep  # noqa: E402

from tests import onnx_backend  # noqa: E402
from tests.planted import operators  # noqa: E402

COUNT = 150


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "tests"
    assert len(padfuzz.export(folder, cases=COUNT)) == COUNT
    return folder


def case_of(name):
    return suite.load()[int(name.split("_")[1])].case


def as_backend(runtime):
    """A planted runtime behind ONNX's interface. It shares no code with the oracle."""

    class Prepared(BackendRep):
        def __init__(self, model):
            self.model = model

        def run(self, inputs):
            feeds = {value.name: array for value, array in zip(self.model.graph.input, inputs)}
            try:
                return runtime(self.model.SerializeToString(), feeds)
            except NotImplementedError as error:
                raise unittest.SkipTest(str(error)) from None

    class Planted(Backend):
        @classmethod
        def prepare(cls, model, device="CPU"):
            return Prepared(model)

    return Planted


def test_each_test_has_the_usual_files_and_a_valid_model(exported):
    for folder in exported.iterdir():
        model = onnx.load(folder / "model.onnx")
        onnx.checker.check_model(model)
        data = {path.name for path in (folder / "test_data_set_0").iterdir()}
        inputs = {f"input_{at}.pb" for at in range(len(model.graph.input))}
        assert data == inputs | {f"output_{at}.pb" for at in range(len(model.graph.output))}
        assert json.loads((folder / "data.json").read_text())["rtol"] == 0
        assert case_of(folder.name).category != "invalid"


def test_a_right_runtime_passes_and_a_faulty_one_fails(exported):
    passed, failed = onnx_backend.run(as_backend(operators.right), exported)
    assert failed == {} and len(passed) > 0.9 * COUNT
    faulty = operators.with_faults(["conv_sides_swapped", "max_pool_pads_with_zero"])
    _, failed = onnx_backend.run(as_backend(faulty), exported)
    models = [onnx.load(exported / name / "model.onnx") for name in failed]
    blamed = [{node.op_type for node in model.graph.node} & {"Conv", "MaxPool"} for model in models]
    assert all(blamed) and set.union(*blamed) == {"Conv", "MaxPool"}


def test_onnxruntime_fails_only_the_tests_whose_cases_it_fails(tmp_path):
    backend = pytest.importorskip("onnxruntime.backend")
    only = {"dtypes": "float32", "classes": "ordinary", "empty": False, "ops": "conv,pad"}
    padfuzz.export(tmp_path / "tests", cases=60, only=only)
    passed, failed = onnx_backend.run(backend, tmp_path / "tests")
    assert len(passed) > 50
    with Runner(spec.parse("onnxruntime")) as runner:
        assert [name for name in failed if not runner.trial(case_of(name)).kind] == []


def test_only_narrows_and_a_shorter_export_is_a_prefix(tmp_path):
    flags = ["--only", "ops=pad", "--only", "modes=reflect,edge", "--only", "ranks=4"]
    done = command(tmp_path, "export", "long", "--cases", 20, *flags)
    assert (done.status, done.out) == (0, "Wrote 20 tests to long.\n")
    names = sorted(path.name for path in (tmp_path / "long").iterdir())
    found = {(case.names, case.mode, len(case.shape)) for case in map(case_of, names)}
    assert found == {(("pad",), "reflect", 4), (("pad",), "edge", 4)}
    command(tmp_path, "export", "short", "--cases", 5, *flags)
    assert sorted(path.name for path in (tmp_path / "short").iterdir()) == names[:5]


def test_nothing_is_overwritten(tmp_path):
    (first,) = padfuzz.export(tmp_path / "tests", cases=1)
    (first / "model.onnx").write_text("mine")
    done = command(tmp_path, "export", "tests", "--cases", 2)
    assert done.status == 2 and "not empty" in done.err
    assert (first / "model.onnx").read_text() == "mine"
    assert list((tmp_path / "tests").iterdir()) == [first]


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["file"], 2, "cannot write to the folder file"),
        (["out", "--cases", 0], 2, "cases"),
        (["out", "--only", "colours=red"], 2, "colours"),
        (["out", "--only", "ops=unfold"], 3, "nothing was written"),
    ],
)
def test_a_bad_request_is_refused_in_one_line(tmp_path, args, status, words):
    (tmp_path / "file").write_text("mine")
    done = command(tmp_path, "export", *args)
    assert (done.status, done.err.count("\n")) == (status, 1) and words in done.err
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
