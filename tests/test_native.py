"""For a kernel's author: declared support, memory faults, threads, huge cases and debugging."""

import itertools
import math
import os
import re
import subprocess

import pytest

import padfuzz
from padfuzz import BadInput, Case
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.generate.scope import Aim
from padfuzz.generate.stream import Stream
from padfuzz.model import sample
from padfuzz.store import casefile
from padfuzz_backends.contract import LAYOUTS, Contract
from tests.needs import needs
from tests.planted import native
from tests.planted.search import search
from tests.user import command, write_kernel

KEEP = (0, 0)
IMAGE = Case([1, 1, 2, 2], [KEEP, KEEP, (1, 1), (1, 1)], "edge")
PICKY = """\
if x.ndim != 4 or x.dtype not in ("float32", "int8") or any(map(any, pads[:2])):
    raise NotImplementedError"""
DEVICE = """
from padfuzz_backends.adapters.torch_ import TorchCpu
class Device(TorchCpu):
    device = "'cpu', copy=True"
    imports = TorchCpu.imports + '''
def pad(t, *args, real=F.pad, **kwargs):
    assert t.is_contiguous() == (t.storage_offset() == 0)
    y = real(t, *args, **kwargs); t[0, 0] += 1; return y
F.pad = pad'''
"""
DROP_IN = """
import torch.nn.functional as F
def pad(x, pad, mode='constant', value=None):
    y = F.pad(x, pad, mode, value)
    return 2 * y - y.detach() if mode == 'replicate' else y
"""
OVERFLOWS = """
import numpy as np
def pad(x, pads, mode, value):
    sizes = [n + b + a for n, (b, a) in zip(x.shape, pads)]
    if not np.prod(np.array(sizes, np.int64)): return np.empty(0, x.dtype)
    y = np.pad(x, pads, mode)
    y.reshape(-1)[2**24 + 1 :: 2] = 0
    return y
"""


def only(run):
    (backend,) = run.backends.values()
    return backend


def declaring(folder, supports, mistake="pass"):
    label = write_kernel(folder, mistake)
    with (folder / "kernel.py").open("a") as file:
        file.write(f"pad.supports = {supports}")
    return label


def trials(label, cases):
    with Runner(spec.parse(label)) as runner:
        return runner.trials(cases)


def test_a_periodic_fault_shrinks_to_its_first_size(tmp_path):
    label = native.planted(tmp_path, "every_eighth_width_from_71")
    run = padfuzz.minimise(Case([1, 1, 1, 103], [KEEP] * 4), label, out=tmp_path / "run")
    assert [finding.case.shape for finding in run.findings] == [(1, 1, 1, 71)]


@pytest.mark.parametrize(("threads", "cases"), [(1, 2000), (2, 100)])
def test_the_guides_kernel_is_green_and_wastes_no_case(tmp_path, threads, cases):
    run = search(native.build(tmp_path), cases, threads=threads)
    assert (run.findings, only(run).compared) == ([], cases)


def test_support_is_learnt_and_the_suggested_line_works(tmp_path):
    learnt = only(search(write_kernel(tmp_path, PICKY), 10_000))
    assert learnt.unsupported < learnt.attempted / 3
    assert learnt.supports == {"dtypes": ["float32", "int8"], "ranks": [4], "axes": [-2, -1]}
    label = declaring(tmp_path, learnt.supports, PICKY)
    assert search(label, 1000).findings == []


def test_inside_a_declaration_a_case_may_still_be_declined(tmp_path):
    done = trials(declaring(tmp_path, {"ranks": [1]}, PICKY), [Case([2], [(1, 1)]), IMAGE])
    assert [(t.kind, t.outcome.ending) for t in done] == [(None, "unsupported")] * 2


@pytest.mark.parametrize(
    ("supports", "words"),
    [
        ({"mode": ["edge"]}, "'mode' is not one of modes, dtypes"),
        ({"modes": ["replicate"]}, "modes: 'replicate' is not one of constant, edge"),
        ({"ops": ["conv"]}, "ops: 'conv' is not one of pad"),
    ],
)
def test_a_mistaken_declaration_lists_what_is_valid(tmp_path, supports, words):
    with pytest.raises(BadInput, match=words):
        trials(declaring(tmp_path, supports), [])


def test_only_takes_every_key(tmp_path):
    wanted = "(x.ndim, x.dtype, mode, x.flags.writeable) == (3, 'f2', 'edge', False)"
    label = write_kernel(tmp_path, f"assert {wanted} and pads[:2] == [(0, 0)] * 2 and x.size")
    keys = "modes=replicate dtypes=fp16 ranks=3 axes=-1 layouts=read-only classes=ordinary"
    flags = [f"--only={key}" for key in [*keys.split(), "empty=False", "ops=pad"]]
    done = command(tmp_path, "fuzz", "-b", label, "--cases=300", "--out=run", *flags)
    assert (done.status, only(padfuzz.load_run(tmp_path / "run")).compared) == (0, 300)
    for flag, words in (("mode=edge", "modes, dtypes"), ("layouts=odd", "contiguous, transposed")):
        done = command(tmp_path, "fuzz", "--only", flag)
        assert done.status == 2 and words in done.err


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_kernel_gets_the_layout_that_the_case_names(tmp_path, layout):
    case = Case([2, 3, 4], [KEEP, (1, 0), (0, 1)], layout=layout)
    facts = (case.input().strides, layout != "read-only", layout == "unaligned")
    seen = "(x.strides, x.flags.writeable, x.ctypes.data % 16 == 4)"
    (trial,) = trials(write_kernel(tmp_path, f"assert {seen} == {facts}"), [case])
    assert (trial.kind, trial.outcome.ending) == (None, "ok")


def test_a_kernel_may_keep_its_last_input(tmp_path):
    keeps = "old = getattr(pad, 'old', None); assert not old or old[0].tobytes() == old[1]"
    label = write_kernel(tmp_path, f"{keeps}\npad.old = x[...], x.tobytes()")
    done = trials(label, [Case([4], [(1, 1)], data=data) for data in ("ramp", "negative")])
    assert [trial.passed for trial in done] == [True, True]


def test_torch_keeps_a_view_on_a_device_and_sees_a_modified_input(tmp_path):
    needs("torch-cpu")
    (tmp_path / "device.py").write_text(DEVICE)
    cases = [Case([2, 3], [KEEP, (1, 1)], layout=layout) for layout in ("contiguous", "offset")]
    done = trials(f"{tmp_path / 'device.py'}:Device", cases)
    assert [trial.kind for trial in done] == ["input-modified"] * 2


def test_a_drop_in_for_torch_needs_no_glue_and_has_its_gradient_tested(tmp_path):
    needs("torch-cpu")
    (tmp_path / "mine.py").write_text(DROP_IN)
    cases = [Case(IMAGE.shape, IMAGE.pads, mode, observe="gradient") for mode in ("wrap", "edge")]
    done = trials(f"torch:{tmp_path / 'mine.py'}:pad", cases)
    assert [(t.outcome.ending, t.kind) for t in done] == [("ok", None), ("ok", "wrong-gradient")]


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "symmetric", "reflect"])
def test_a_sample_agrees_with_the_whole_oracle(mode):
    case = Case([3, 200, 131], [KEEP, (2, 300), (5, 1)], mode, value=7, observe="sample")
    whole = padfuzz.expected(case)[0].ravel()
    assert (sample.reading(case).y == whole[sample.probes(case)]).all()


def test_huge_finds_a_fault_past_2_to_the_24_and_a_size_that_wraps(tmp_path):
    supports = {"modes": ["edge"], "dtypes": ["uint8"], "classes": ["ordinary", "invalid"]}
    (tmp_path / "big.py").write_text(OVERFLOWS)
    cases = [
        Case([1, 2**24 + 999], [KEEP, (1, 1)], "edge", "uint8", observe="sample"),
        Case([1, 1], [(0, 2**32 - 1)] * 2, "edge", "uint8", observe="sample"),
    ]
    run = padfuzz.check(cases, [f"{tmp_path / 'big.py'}:pad"], out=tmp_path / "run")
    assert [(f.kind, f.repro_status) for f in run.findings] == [
        ("wrong-values", "verified"),
        ("accepted-invalid", "verified"),
    ]
    assert padfuzz.load_case(run.folder / "findings" / run.findings[1].id / "case.json") == cases[1]
    contract = Contract("a test").declaring(supports)
    drawn = itertools.islice(Stream(contract, "0", aim=Aim(huge=True)), 2000)
    sizes = {math.prod(case.padded_shape).bit_length() - 1 for case in drawn}
    assert {24, 31, 64} <= sizes


@pytest.mark.slow
def test_under_the_sanitiser_a_read_and_a_write_each_name_their_line(cli, tmp_path):
    runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    env = {**os.environ, "LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
    (tmp_path / "case.json").write_text(casefile.dumps(IMAGE))
    found = []
    for name in ("reads_past", "writes_past_out"):
        native.build(tmp_path, *native.FAULTS[name][2:4], flags=["-fsanitize=address"])
        done = cli("check", "case.json", "-b", "kernel.py:pad", "--out", name, env=env)
        assert done.returncode == 1, done.stderr
        found += padfuzz.load_run(tmp_path / name).findings
    assert len({finding.id for finding in found}) == 2
    for finding, access in zip(found, ("read", "write")):
        assert re.search(rf"heap-buffer-overflow, a {access} at pad\.c:\d+", finding.message)
        assert (finding.kind, finding.repro_status) == ("out-of-bounds", "verified")


def test_a_version_covers_the_kernels_own_library_and_modules(tmp_path):
    versions = []
    for flags, helper in (([], "1"), (["-O2"], "1"), (["-O2"], "22"), (["-O2"], "22")):
        label = native.build(tmp_path, flags=flags)
        (tmp_path / "helper.py").write_text(helper)
        with (tmp_path / "kernel.py").open("a") as file:
            file.write("import helper")
        with Runner(spec.parse(label)) as runner:
            versions.append(runner.environment.version)
    assert len(set(versions)) == 3 and versions[2] == versions[3]


def test_a_finding_keeps_its_traceback_and_debug_stops_at_a_breakpoint(cli, tmp_path):
    write_kernel(tmp_path, "print('got', mode); breakpoint()\nraise KeyError(mode)")
    (tmp_path / "case.json").write_text(casefile.dumps(IMAGE))
    assert cli("check", "case.json", "-b", "kernel.py:pad", "--out", "run").returncode == 1
    (finding,) = padfuzz.load_run(tmp_path / "run").findings
    assert "got edge" in finding.log and "raise KeyError(mode)" in finding.log
    assert finding.repro_status == "verified"
    done = cli("check", finding.id, "-b", "kernel.py:pad", "--debug", input="p x.size * 1001\nc\n")
    assert "(Pdb) 4004" in done.stdout and "KeyError" in done.stderr and done.returncode == 1
