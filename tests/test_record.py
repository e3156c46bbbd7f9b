"""`record` sees the calls of child processes, and leaves the program's results as they were."""

import json
import multiprocessing
import subprocess
import sys
import weakref

import pytest

import padfuzz
from padfuzz.store import casefile
from tests.needs import needs
from tests.user import command

LOADER = """\
import sys, torch, torch.nn.functional as F
class Data(torch.utils.data.Dataset):
    def __len__(self): return 3
    def __getitem__(self, i):
        F.avg_pool2d(torch.ones(1, 4, 4), 3, 1, 1, divisor_override=2)
        return F.pad(torch.ones(1, 4, 4), (1, 1, 1, 1), "reflect")
if __name__ == "__main__":
    F.pad(torch.ones(3), (1, 1))
    list(torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context=sys.argv[1]))
"""
# Each function runs once plainly and once under `record`. One process runs them all, since
# importing torch is most of the time.
PROGRAMS = """\
import io, json, pathlib, re, threading, traceback, warnings
import torch, torch.nn.functional as F, padfuzz
from torch.fx.experimental.proxy_tensor import make_fx
warnings.simplefilter("ignore")

class Net(torch.nn.Module):
    def forward(self, x):
        y = F.pad(x, (0, x.shape[-1] % 4, 1, 0), "reflect")
        return F.avg_pool2d(y, 3, 1, 1), F.avg_pool2d(y, 2)
x = torch.arange(60.0).reshape(1, 2, 5, 6).to(memory_format=torch.channels_last)

def encoder():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return torch.nn.TransformerEncoder(layer, 1).eval()

def encoded(model):
    with torch.no_grad():
        mask = torch.tensor([[False, False, True], [False, False, False]])
        return model(torch.rand(2, 3, 8), src_key_padding_mask=mask).tolist()

def fast_path():
    y = encoded(encoder())
    assert y[0][2] == [0] * 8  # which only the fast path gives
    return y

def scripted():
    return encoded(torch.jit.script(encoder()))

def traced():
    graph = torch.jit.trace(Net(), x, check_trace=False)
    return [n.kind() for n in graph.graph.nodes()], graph(torch.ones(1, 2, 5, 7))[0].tolist()

def legacy_onnx():
    file = io.BytesIO()
    torch.onnx.export(Net(), (x,), file, dynamo=False, input_names=["x"], dynamic_axes={"x": [3]})
    return file.getvalue()

def aten_graph():
    return make_fx(Net())(x).code

def fx_graph():
    return torch.fx.symbolic_trace(Net()).code

def exported(strict=False):
    sizes = ({2: torch.export.Dim("h", min=4, max=64)},)
    program = torch.export.export(Net(), (x,), dynamic_shapes=sizes, strict=strict)
    return program.graph_module.code, str(program.range_constraints)

def exported_strictly():
    return exported(strict=True)

def stft():
    wave, window = torch.arange(40.0), torch.ones(8)
    one = torch.stft(wave, 8, window=window, return_complex=True)
    return one.tolist(), wave.stft(8, window=window, return_complex=True).tolist()

def subclass():
    heard = []
    class Own(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            heard.append(func.__name__)
            return super().__torch_function__(func, types, args, kwargs)
    own = x.as_subclass(Own)
    F.relu(own), F.pad(own, (1, 1)), F.local_response_norm(own, 2)
    return heard

report = {}
for program in (fast_path, scripted, traced, legacy_onnx, aten_graph, fx_graph, exported,
                exported_strictly, stft, subclass):
    name = program.__name__
    try:
        plain = program()
        with padfuzz.record(name) as recording:
            same = program() == plain
        report[name] = [same, recording.calls, len(recording.files)]
    except Exception:
        report[name] = traceback.format_exc()
pathlib.Path("report.json").write_text(json.dumps(report))
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    needs("torch-cpu", "onnx-reference")
    folder = tmp_path_factory.mktemp("record")
    (folder / "programs.py").write_text(PROGRAMS)
    subprocess.run([sys.executable, "programs.py"], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize(
    ("program", "calls", "cases"),
    [
        ("fast_path", 0, 0),
        ("scripted", 0, 0),
        ("traced", 2, 4),
        ("legacy_onnx", 2, 4),
        ("aten_graph", 2, 4),
        ("fx_graph", 2, 0),
        ("exported", 2, 0),
        ("stft", 2, 2),
        ("subclass", 1, 1),
    ],
)
def test_a_program_gives_what_it_gives_without_recording(ran, program, calls, cases):
    assert json.loads((ran / "report.json").read_text())[program] == [True, calls, cases]


def test_a_strict_export_gives_the_same_program(ran):
    same, _, _ = json.loads((ran / "report.json").read_text())["exported_strictly"]
    assert same is True


def test_a_traced_call_is_saved_with_its_sizes_and_layout(ran):
    (path,) = (ran / "traced").glob("*-pad-????????.json")
    case = padfuzz.load_case(path)
    assert (case.shape, case.pads[2:]) == ((1, 2, 5, 6), ((1, 0), (0, 2)))
    assert case.layout == "channels-last"


@pytest.mark.parametrize(
    "start", ["fork", "spawn", pytest.param("forkserver", marks=pytest.mark.slow)]
)
def test_calls_in_a_data_loaders_workers_are_counted(cli, tmp_path, start):
    needs("torch-cpu")
    if start not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this platform cannot {start}")
    (tmp_path / "app").mkdir()
    (tmp_path / "app/loader.py").write_text(LOADER)
    done = cli("record", "--out=calls", "-m", "app.loader", start)
    assert done.returncode == 0, done.stderr
    assert "Saw 7 padding calls, and saved 2 cases" in done.stdout
    assert "3 at app/loader.py:5 in __getitem__" in done.stdout
    assert len(list((tmp_path / "calls").iterdir())) == 2


@pytest.mark.parametrize("name", ["no_such", "json.no_such", "os.path.x.y", ".json", "xml.dom"])
def test_a_module_that_does_not_exist_is_bad_usage(tmp_path, name):
    done = command(tmp_path, "record", "--out=calls", "-m", name)
    assert done.status == 2 and "no such module" in done.err


def test_a_case_that_the_user_has_edited_is_not_overwritten(tmp_path):
    torch = pytest.importorskip("torch")

    def recorded():
        with padfuzz.record(tmp_path) as recording:
            torch.nn.functional.pad(torch.ones(3), (1, 1))
        return recording.files

    (first,) = recorded()
    assert recorded() == [first]
    text = first.read_text()
    first.write_text("MINE")
    (second,) = recorded()
    assert (first.read_text(), second.read_text()) == ("MINE", text)


def test_a_package_runs_as_under_python_m(tmp_path):
    needs("torch-cpu")
    (tmp_path / "recorded_app").mkdir()
    (tmp_path / "recorded_app/__init__.py").write_text("")
    (tmp_path / "recorded_app/__main__.py").write_text(
        "import json, sys\n"
        "seen = [sys.argv, sys.path[0], __name__, __package__, __spec__.name, __file__]\n"
        "with open('seen', 'w') as file: json.dump(seen, file)\n"
    )
    words = ["-m", "recorded_app", "--out", "-m", "--help"]
    subprocess.run([sys.executable, *words], cwd=tmp_path, check=True)
    plain = (tmp_path / "seen").read_text()
    (tmp_path / "seen").unlink()
    assert "made no padding call" in command(tmp_path, "record", "--out=calls", *words).err
    assert (tmp_path / "seen").read_text() == plain


def entries(recording):
    return [casefile.read_entry(path) for path in recording.files]


def test_a_call_names_its_module(tmp_path):
    torch = pytest.importorskip("torch")
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self, pad):
            super().__init__()
            self.layers = nn.ModuleList([pad])

        def forward(self, x):
            return nn.functional.pad(self.layers[0](x), (1, 0))

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            shared = nn.ZeroPad2d(1)
            self.down = nn.Sequential(Block(shared), Block(shared))

        def encode(self, x):
            return self.down(nn.functional.pad(x, (0, 1)))

    with padfuzz.record(tmp_path) as recording:
        nn.functional.pad(Net().encode(torch.ones(1, 1, 2, 2)), (1, 1))
    callers = [entry.callers[0] for entry in entries(recording)]
    assert [(one.function, one.model, one.module, one.module_class) for one in callers] == [
        ("encode", "Net", "", "Net"),
        ("forward", "Net", "down.0.layers.0", "ZeroPad2d"),
        ("forward", "Net", "down.0", "Block"),
        ("forward", "Net", "down.1.layers.0", "ZeroPad2d"),
        ("forward", "Net", "down.1", "Block"),
        ("test_a_call_names_its_module", "", "", ""),
    ]


@pytest.mark.parametrize("mode", ["enable_grad", "inference_mode"])
def test_a_pad_is_kept_with_each_window_that_reads_it(tmp_path, mode):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    conv = torch.nn.Conv2d(2, 3, 3, 2, 1, padding_mode="reflect")
    with getattr(torch, mode)(), padfuzz.record(tmp_path) as recording:
        outputs = [conv(torch.ones(1, 2, 5, 6))]
        padded = functional.pad(torch.ones(2, 5, 6), (0, 1))  # with no batch axis
        outputs.append(functional.avg_pool2d(padded, 3, 1, 1)[None])
        outputs.append(functional.avg_pool2d(padded, 2)[None])
        functional.avg_pool2d(padded.relu(), 2)
        functional.avg_pool2d(padded, 2, divisor_override=3)
    chains = [entry for entry in entries(recording) if len(entry.callers) == 2]
    assert [entry.case.names for entry in chains] == [
        ("pad", "conv"),
        ("pad", "average-pool"),
        ("pad", "average-pool"),
    ]
    assert [entry.case.padded_shape for entry in chains] == [y.shape for y in outputs]
    assert [last.line - first.line for first, last in (one.callers for one in chains)] == [0, 1, 2]
    assert (recording.calls, len(recording.files)) == (3, 6)  # a call that pads is kept alone too
    (why,) = recording.unheld
    assert "together with the pad before it" in why and "divisor_override" in why


def test_a_tensor_that_was_changed_in_place_is_no_longer_a_pads_output(tmp_path):
    torch = pytest.importorskip("torch")
    with padfuzz.record(tmp_path) as recording:
        padded = torch.nn.functional.pad(torch.ones(1, 2, 5), (1, 1))
        padded[..., 0] = 7
        torch.nn.functional.max_pool1d(padded, 2)
        alive = weakref.ref(padded)
        del padded
        assert alive() is None
    assert [entry.case.names for entry in entries(recording)] == [("pad",)]
