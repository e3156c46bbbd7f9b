"""A new user's first minutes: a wrapper from `init`, and a library that lacks things."""

import itertools

import numpy as np
import pytest

from padfuzz.cli.templates import TEMPLATES
from padfuzz.generate.scope import Aim, narrowing
from padfuzz.generate.stream import Stream
from padfuzz_backends import Contract
from padfuzz_backends.registry import FORMS
from tests.needs import needs
from tests.planted.search import search
from tests.user import command, write_kernel

NEEDS = {"torch": ["torch-cpu"], **{k: ["onnx-reference"] for k in ("onnx", "command", "rewrite")}}


def test_every_form_has_a_template():
    assert set(TEMPLATES) == {"pad", "command", *FORMS}


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.slow] if k == "torch" else []) for k in TEMPLATES]
)
def test_a_wrapper_passes_as_it_is_written(kind, tmp_path):
    needs(*NEEDS.get(kind, ()))
    done = command(tmp_path, "init", kind, tmp_path / "mine.py")
    label = done.out.split(" -b ")[1].split(" --time")[0].strip('"')
    run = search(label, 150)
    assert (done.status, run.findings, run.backends[label].errors) == (0, [], 0)
    assert run.backends[label].compared > 100


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["pad"], "fuzz_pad.py exists already"),
        (["pool"], "is not one of pad, torch"),
        (["pad", "notes.txt"], "must end in .py"),
        (["pad", "missing/mine.py"], "cannot write"),
    ],
)
def test_init_names_what_is_wrong_and_changes_nothing(args, cause, tmp_path):
    (tmp_path / "fuzz_pad.py").write_text("mine")
    done = command(tmp_path, "init", *args)
    assert done.status == 2
    assert cause in done.err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("declared", [True, False])
def test_nan_and_infinities_can_be_ruled_out_without_the_other_special_values(declared):
    contract = Contract("a test", dtypes=["float32", "complex64"], nonfinite=not declared)
    aim = Aim({} if declared else {"nonfinite": narrowing("nonfinite", "false")})
    cases = list(itertools.islice(Stream(contract, "0", aim=aim), 600))
    assert all(np.isfinite(case.input()).all() and np.isfinite(case.value) for case in cases)
    assert any((case.input() == np.finfo("float32").max).any() for case in cases)


def test_a_kernel_that_declines_nan_is_told_what_to_declare(tmp_path):
    declines = "if not (np.isfinite(x).all() and np.isfinite(value)): raise NotImplementedError"
    label = write_kernel(tmp_path, declines)
    assert search(label, 800).backends[label].supports == {"nonfinite": False}


def test_a_mode_that_is_refused_whole_gives_one_finding_whatever_the_words(tmp_path):
    words = "['flat', 'planar', 'deep'][min(x.ndim, 2)]"
    label = write_kernel(tmp_path, f"if mode == 'wrap': raise ValueError('no way, ' + {words})")
    run = search(label, 800)
    assert [(f.case.mode, f.kind) for f in run.findings] == [("wrap", "refused")]
    assert run.findings[0].sightings < 800 / 8


def test_refusals_in_a_mode_that_does_run_stay_apart(tmp_path):
    mistake = (
        "if mode == 'wrap' and x.ndim == 1: raise ValueError('too flat')\n"
        "if mode == 'wrap' and x.ndim == 4: raise ValueError('too deep')"
    )
    findings = search(write_kernel(tmp_path, mistake), 300).findings
    assert {f.message for f in findings} == {"ValueError: too flat", "ValueError: too deep"}


def test_an_operator_that_is_refused_whole_gives_one_finding(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def pool(x, kernel, strides, pads):\n"
        "    raise ValueError('no strided pool' if max(strides) > 1 else 'no dense pool')\n"
    )
    (finding,) = search(f"max-pool:{tmp_path / 'mine.py'}:pool", 100).findings
    assert finding.case.ops == ({"op": "max-pool", "kernel": [1]},)
