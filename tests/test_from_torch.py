"""Starting from torch: a recorded script, an exported program, and torch's own ONNX models."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import padfuzz
from padfuzz import BadInput, Case
from padfuzz.sites import torch_sizes
from padfuzz.sites.survey import SitePlan
from padfuzz.sites.torch_program import ExportedProgram
from padfuzz.store import casefile
from tests.needs import needs
from tests.user import command, write_kernel

LIBRARY = """\
import torch.nn.functional as F
def blur(x):
    return F.pad(x, (2, 2, 0, 0), mode="reflect")
"""
SCRIPT = """\
import sys, threading, torch, torch.nn.functional as F, library
assert sys.argv[1:] == ["--size", "5"] and __name__ == "__main__"
x = torch.full((1, 2, 5, 6), 1234.5)
for _ in range(3): library.blur(x)
torch.nn.Conv2d(2, 4, 3, 2, 1, groups=2)(x.to(memory_format=torch.channels_last))
F.conv2d(x, torch.ones(1, 2, 3, 3))
F.avg_pool1d(x[0], 3, 2, 1, count_include_pad=False)
F.avg_pool2d(x, 3, 1, 1, divisor_override=2)
torch.stft(torch.ones(40), 8, window=torch.ones(8), return_complex=True)
thread = threading.Thread(target=lambda: torch.nn.ConstantPad1d(1, 7)(x))
thread.start(); thread.join()
F.conv_transpose2d(x, torch.ones(2, 3, 3, 3), None, 2, 1, 1)
"""
# It imports torch once for all three, since that is most of the time.
MAKE = """
import sys, torch, torch.nn.functional as F, padfuzz.cli
class Net(torch.nn.Module):
    def forward(self, x):
        return F.pad(F.pad(x, (1, 2, 0, 1), "reflect").relu(), (0, -1), value=1.5)
for opset in (10, 17):
    torch.onnx.export(Net(), (torch.ones(1, 3, 4, 4),), f"{opset}.onnx", opset_version=opset,
                      dynamo=False)
class Program(torch.nn.Module):
    def forward(self, x):
        with torch.no_grad():
            y = F.pad(x, (0, x.shape[-1] % 4), value=float("-inf"))
        return F.max_pool2d(F.avg_pool2d(x, 2), 3, 3, 1), y
sizes = ({3: torch.export.Dim.AUTO},)
program = torch.export.export(Program(), (torch.ones(1, 2, 8, 17),), dynamic_shapes=sizes)
torch.export.save(program, "net.pt2")
with padfuzz.record("block") as recording:
    Net()(torch.ones(1, 3, 4, 4))
Net()(torch.ones(1, 3, 5, 5))
assert recording.calls == len(recording.files) == 2
sys.argv = "padfuzz record --out calls script.py --size 5".split()
padfuzz.cli.main()
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    needs("torch-cpu", "onnxruntime")
    folder = tmp_path_factory.mktemp("torch")
    (folder / "library.py").write_text(LIBRARY)
    (folder / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "-c", MAKE], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (folder / "printed").write_text(done.stdout)
    return folder


def test_each_distinct_call_is_saved_with_its_line_and_without_its_data(made):
    texts = {path: path.read_text() for path in (made / "calls").iterdir()}
    assert not any("1234" in text for text in texts.values())
    entries = map(casefile.read_entry, texts)
    saved = {f"{one.callers[0].file}:{one.callers[0].line}": one.case for one in entries}
    assert saved.keys() == {"library.py:3", *(f"script.py:{line}" for line in (5, 7, 9, 10, 12))}
    assert saved["library.py:3"] == Case([1, 2, 5, 6], [(0, 0)] * 3 + [(2, 2)], "reflect")
    conv = {"op": "conv", "kernel": [3, 3], "strides": [2, 2], "pads": [[1, 1], [1, 1]]}
    assert saved["script.py:5"].ops == ({**conv, "groups": 2, "filters": 4, "bias": True},)
    assert saved["script.py:5"].layout == "channels-last"
    assert (saved["script.py:9"].mode, saved["script.py:10"].value) == ("reflect", 7)
    assert saved["script.py:12"].padded_shape == (1, 3, 10, 12)
    printed = (made / "printed").read_text()
    assert "Saw 9 padding calls" in printed and "1 at script.py:8 in <module>" in printed


def test_a_replay_names_the_line_that_a_backend_gets_wrong(made, tmp_path):
    backend = write_kernel(tmp_path, "if mode == 'reflect' and x.ndim == 4: y = y.swapaxes(2, 3)")
    done = command(tmp_path, "replay", made / "calls", "-b", backend)
    assert done.status == 1 and "fails on the call at library.py:3 in blur" in done.out
    assert "call at script.py" not in done.out


def test_an_exported_program_is_read_from_its_graph_alone(made, tmp_path):
    with zipfile.ZipFile(made / "net.pt2") as old, zipfile.ZipFile(tmp_path / "a.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name) if name.endswith("model.json") else b"not a pickle")
    pad, pool = (
        [sized.test.cases()[0] for sized in one.tests]
        for one in SitePlan(ExportedProgram(tmp_path / "a.pt2", 2**24), {}).planned
    )
    assert all(case.pads[3] == (0, case.shape[3] % 4) and case.value == -1e999 for case in pad)
    assert {case.shape[3] % 3 for case in pool} == {0, 1, 2}
    done = command(tmp_path, "check", "a.pt2", "-b", "onnxruntime", "--input", "x=1,2,8,20..30")
    assert done.status == 0 and "2 of 2 sites tested" in done.out
    (tmp_path / "a.pt2").write_bytes((made / "net.pt2").read_bytes()[:-40])
    done = command(tmp_path, "check", "a.pt2")
    assert done.status == 2 and "cut short" in done.err


@pytest.mark.parametrize("release", ["2.1.2", "2.4.1"])
def test_a_program_of_an_old_torch_is_read(release, tmp_path):
    """Each sample is the graph that the release wrote for this code, less its stack traces:

    y = F.pad(x, (1, x.shape[-1] // 2), value=1.5)
    return F.pad(y, (2, 1)), Conv2d(2, 4, 3, 1, 1, bias=False)(x)
    """
    graph = Path(__file__).with_name("torch_programs") / f"{release}.json"
    with zipfile.ZipFile(tmp_path / "old.pt2", "w") as archive:
        archive.write(graph, "serialized_exported_program.json")
    first, second, conv = (
        [sized.test.cases()[0] for sized in one.tests]
        for one in SitePlan(ExportedProgram(tmp_path / "old.pt2", 2**24), {}).planned
    )
    widths = [case.shape[3] for case in first]
    assert 18 in widths and len(set(widths)) > 1
    assert [(case.pads[3], case.value) for case in first] == [((1, n // 2), 1.5) for n in widths]
    assert [case.shape[3] for case in second] == [1 + n + n // 2 for n in widths]
    assert (conv[0].ops[0]["filters"], conv[0].padded_shape[2:]) == (4, conv[0].shape[2:])


def test_a_size_in_a_program_is_never_run_as_code():
    with pytest.raises(BadInput, match="cannot work out"):
        torch_sizes.value({"as_expr": {"expr_str": "len('abc')"}}, {})


def test_models_exported_by_torch(made, tmp_path):
    run = padfuzz.check(
        [made / "10.onnx", made / "17.onnx"], ["onnxruntime", "kernel"], out=tmp_path
    )
    assert run.exit_status == 0 and [site.op for site in run.sites if site.tested] == ["Pad"] * 4
    assert [result.detail[:12] for result in run.results[1:4:2]] == ["[1, 3, 5, 7]", "[1, 3, 5, 6]"]
