"""What the suite's data file holds. tests/quality has what it finds, and its pairs of traits."""

import functools
import hashlib
import json
import lzma
import random
from collections import Counter
from dataclasses import replace

import pytest

from padfuzz import Case, PadfuzzError, suite
from padfuzz.generate.mutations import WITH_MODELS
from padfuzz.generate.patterns import patterns
from padfuzz.model import features, support
from padfuzz.model.case import flat_input, from_json, threads
from padfuzz.model.chain import MAX_OPS
from padfuzz.model.ops import OPS
from padfuzz.suite import Group, encoding
from padfuzz.suite.cases import DATA_FILE, Suite, read_lines
from padfuzz_backends.contract import ALL_MODES, DTYPES, LAYOUTS, MODES, OPTIONS, Contract
from padfuzz_backends.dialects.onnx_model import OPSETS
from tools.suite import append

# Recorded results refer to cases by position. A release that appends adds a line here, and no line
# is ever changed: the number of cases, and the SHA-256 of their lines.
RELEASED = {
    20_441: "d794d68321a6b9dc0cf334ceff2348cf339737f9b5e2503ae44316883612dd46",
    21_509: "af91f17ca7d941c5c75b6c7593733884fbdbb99edfd1f415d468b7d86ff83637",
}
INPUTS_OF_THE_FIRST_500 = "add39214d7d6555e587dc63b1165e65de967660b0c98e7bc38078cc9be3e426d"


@functools.cache
def everything():
    return list(suite.load())


@pytest.mark.parametrize("count", RELEASED)
def test_released_cases_never_change(count):
    lines = read_lines(DATA_FILE)[:count]
    assert hashlib.sha256(b"\n".join(lines)).hexdigest() == RELEASED[count]


def test_a_search_can_draw_every_call_of_a_model():
    assert not any(one.architecture for one in everything()[WITH_MODELS:])


def test_named_data_and_weights_keep_their_values():
    digest = hashlib.sha256()
    for one in suite.load()[:500]:
        digest.update(flat_input(one.case).tobytes())
        for op, x in zip(one.case.chain, one.case.forms):
            if hasattr(op, "weights"):
                digest.update(repr(op.weight_cycle(x.dtype)).encode())
    assert digest.hexdigest() == INPUTS_OF_THE_FIRST_500


def test_it_is_small_and_its_cases_are_distinct():
    cases = everything()
    assert DATA_FILE.stat().st_size < 1_000_000 and len(cases) == max(RELEASED)
    assert [one.id for one in cases] == list(range(len(cases)))
    assert len({one.case for one in cases}) == len({one.name for one in cases}) == len(cases)
    assert all(one.name.replace("_", "").isalnum() for one in cases)
    assert suite.load()[-1] == cases[-1] and suite.load()[3:9:2] == cases[3:9:2]
    with pytest.raises(IndexError):
        suite.load()[len(cases)]


@pytest.mark.parametrize("step", [10, pytest.param(1, marks=pytest.mark.slow)])
def test_each_line_means_what_it_would_as_a_case_file(step):
    for line, one in zip(read_lines(DATA_FILE)[::step], everything()[::step]):
        assert from_json(json.loads(line)["case"]) == one.case, one.name


def test_it_has_every_chain_mode_dtype_layout_and_spelling():
    cases = [one.case for one in everything()]
    assert {case.names for case in cases} >= set(patterns(list(OPS), MAX_OPS))
    assert {case.mode for case in cases} == set(ALL_MODES)
    assert {case.dtype for case in cases} == set(DTYPES)
    assert {case.layout for case in cases} == set(LAYOUTS)
    assert {case.observe for case in cases} == {"values", "gradient", "weight-gradient", "shape"}
    assert not any(case.after or threads(case) > 1 or case.extent > 2**22 for case in cases)
    written = {option for case in cases for option in case.options}
    # A case leaves out a library's default, which for `api` is its first of two values.
    defaults = {("api", "v2"), ("api", "filter")}
    offered = {**OPTIONS, "opset": [str(opset) for opset in OPSETS], "threads": []}
    wanted = {(name, value) for name, values in offered.items() for value in values[1:]}
    assert wanted - written <= defaults


def test_each_mode_has_oversize_cropped_and_empty_pads():
    pads = [one for one in everything()[:5000] if one.case.is_single_pad]
    for feature, modes in (("oversize", MODES[2:]), ("crop", MODES), ("empty", MODES)):
        having = [one for one in pads if features.value(one.case, 0, feature)]
        assert {one.case.mode for one in having} == set(modes)
        assert Group.ORDINARY not in {one.group for one in having}


def test_it_has_the_calls_of_many_models_in_every_mode_and_order():
    calls = [one for one in everything() if one.architecture]
    assert calls == [one for one in everything() if one.group is Group.MODELS]
    assert len({one.architecture for one in calls if "transforms/" not in one.architecture}) >= 30
    stem = [
        one.case
        for one in calls
        if one.architecture == "torchvision/resnet50" and one.case.ops[-1]["kernel"] == [7, 7]
    ]
    assert {(case.shape[1], case.padded_shape[1], case.pads[2:]) for case in stem} == {
        (3, 64, ((3, 3), (3, 3)))
    }
    assert {case.mode for case in stem} == set(MODES)
    assert len({(case.dtype, case.layout) for case in stem if len(case.ops) == 1}) == 6


@pytest.mark.parametrize("mode", MODES)
def test_a_narrow_kernel_finds_cases(mode):
    narrow = Contract("", [mode], ["float32"], ranks=[4], layouts=["contiguous"], axes=[-2, -1])
    narrow = replace(narrow, classes=["ordinary"], empty=False)
    pads = (one.case for one in everything() if one.case.is_single_pad and one.case.mode == mode)
    assert sum(not support.outside(case, narrow) for case in pads) >= 50


@pytest.mark.parametrize(
    "key",
    [
        lambda one: one.group,
        lambda one: one.case.names,
        lambda one: one.case.mode,
        lambda one: one.case.dtype,
        lambda one: one.case.layout,
        lambda one: one.case.observe,
        lambda one: one.case.category,
        lambda one: bool(one.case.options),
    ],
)
def test_the_first_500_are_a_fair_sample(key):
    """Each count is within three standard deviations of its share of the first release."""
    whole = everything()[: min(RELEASED)]
    prefix = Counter(map(key, whole[:500]))
    for value, count in Counter(map(key, whole)).items():
        share = count / len(whole)
        assert abs(prefix[value] - 500 * share) <= 3 * (500 * share * (1 - share)) ** 0.5 + 1, value


def test_appending_leaves_the_bytes_that_were_there(tmp_path):
    path = tmp_path / "cases.jsonl.xz"
    odd = Case([2], [(1, 1)], dtype="complex64", value=complex(-0.0, float("inf")), data=[0, 1j])
    cases = [Case([3], [(0, 1)], value=-0.0, data=[float("nan"), 0.1]), odd]
    append.append(path, [append.Addition(cases[0], Group.EDGE, "")])
    before = path.read_bytes()
    later = [append.Addition(cases[1], Group.MODELS, "a model")]
    append.append(path, append.interleaved(later, random.Random(1)))
    assert path.read_bytes().startswith(before)
    assert list(Suite(read_lines(path))) == [
        (0, "00000_pad", cases[0], Group.EDGE, ""),
        (1, "00001_pad", cases[1], Group.MODELS, "a model"),
    ]
    assert from_json(json.loads(json.dumps(encoding.encode(odd)))) == odd


def test_a_damaged_file_is_named(tmp_path):
    path = tmp_path / "cases.jsonl.xz"
    path.write_bytes(lzma.compress(b"{}\n")[:-8])
    with pytest.raises(PadfuzzError, match=r"cannot read the suite in .*cases\.jsonl\.xz"):
        read_lines(path)
