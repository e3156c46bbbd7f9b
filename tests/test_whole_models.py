"""What `check MODEL` makes of a whole model's outputs, of several models and of an interrupt."""

import signal
import subprocess
import sys

import pytest

import padfuzz
from tests.campaign.live import LIMIT, REPORTS, eventually, posix
from tests.onnx_models import BORDER, SAME, Y, save
from tests.test_gate import check, onnxruntime, runtime  # noqa: F401

X = "(float[1, 3, 12, 12] x)"
CONSTANTS = "int64[8] p = {0, 0, 3, 3, 0, 0, 3, 3}, float[8, 3, 3, 3] w = ?, float none = {0}"
# Its border is 0 in every channel, which is a tie for each step that follows.
BODY = "a = Pad (x, p)   b = Identity (a)   c = Add (b, none)   d = Conv (c, w)"
STEPS = {
    "labels": ("int64", "y = ArgMax <axis = 1> (d)"),
    "mask": ("bool", "y = Greater (d, none)"),
    "levels": ("uint8", "y = QuantizeLinear (d, s, z)"),
}
# The runtime runs the model with `d` changed.
CHANGES_D = """\
if 'Add' in ops and 'Conv' in ops:
    whole = onnx.load_from_string(model)
    *start, last = whole.graph.node
    last.input[0], change = 'e', onnx.numpy_helper.from_array(np.float32(%s), 'change')
    nodes = [*start, onnx.helper.make_node('Add', ['d', 'change'], ['e']), last]
    changed = onnx.helper.make_graph(nodes, 'g', graph.input, graph.output)
    changed.initializer.extend([*graph.initializer, change])
    whole.graph.CopyFrom(changed)
    (y,) = ort.InferenceSession(whole.SerializeToString(), options).run(None, inputs)"""
NOISE = "np.random.default_rng(0).standard_normal((1, 8, 16, 16))"


def stepped(folder, name):
    dtype, node = STEPS[name]
    constants = f"{CONSTANTS}, float s = {{0.1}}, uint8 z = {{128}}"
    graph = f"{X} => ({dtype}[?, ?, ?, ?] y) <{constants}> {{ {BODY}   {node} }}"
    return save(folder, graph, name=name)


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize(("size", "status"), [(10, 1), (1e-3, 0)])
def test_integers_fail_a_model_unless_rounding_explains_them(tmp_path, name, size, status):
    backend = runtime(tmp_path, CHANGES_D % f"{size} * {NOISE}")
    done, run = check(tmp_path, stepped(tmp_path, name), "-b", backend)
    assert (done.status, [one.kind for one in run.findings]) == (status, ["wrong-values"][:status])
    assert "differs" in run.notes[-1] and "elements" in run.notes[-1]


def test_a_single_wrong_label_fails_a_classifier(tmp_path):
    graph = f"""{X} => (int64[1, 1, 1, 1] y) <{CONSTANTS}>
    {{ {BODY}   e = GlobalMaxPool (d)   y = ArgMax <axis = 1> (e) }}"""
    backend = runtime(tmp_path, "if 'ArgMax' in ops: y = (y + 4) % 8")
    assert check(tmp_path, save(tmp_path, graph), "-b", backend)[0].status == 1


def overflowing(folder, factor, last="Identity"):
    graph = f"""{X} => {Y} <{BORDER}, float k = {{{factor}}}>
    {{ a = Pad (x, p)   b = Mul (a, k)   c = Exp (b)   y = {last} (c) }}"""
    return save(folder, graph)


NAN_FOR_INFINITY = "if 'Exp' in ops: y[np.isinf(y)] = np.nan"


@pytest.mark.parametrize(
    ("factor", "last", "mistake", "status", "words"),
    [
        (100, "Identity", NAN_FOR_INFINITY, 0, "on small inputs"),
        (1e6, "Identity", NAN_FOR_INFINITY, 0, "finite elements could be compared"),
        (100, "Tanh", "if 'Exp' in ops and x.max() > 1: y[y == 1] = np.nan", 0, "on small inputs"),
        (100, "Identity", "if 'Exp' in ops: y *= np.nan", 1, "on small inputs"),
        (1e6, "Identity", "if 'Exp' in ops: y += 5", 1, "finite elements could be compared"),
    ],
    ids=range(5),
)
def test_an_overflow_is_not_blamed_and_hides_no_other_error(
    tmp_path, factor, last, mistake, status, words
):
    path = overflowing(tmp_path, factor, last)
    done, run = check(tmp_path, path, "-b", runtime(tmp_path, mistake))
    assert done.status == status and words in run.notes[-1] and "Exp node" in run.notes[-1]


def test_an_infinite_fill_is_no_overflow(tmp_path):
    graph = f"""{X} => {Y} <{BORDER}, float fill = {{-inf}}, float k = {{2}}>
    {{ a = Pad (x, p, fill)   y = Mul (a, k) }}"""
    backend = runtime(tmp_path, "if 'Mul' in ops: y[np.isinf(y)] = 0")
    assert check(tmp_path, save(tmp_path, graph), "-b", backend)[0].status == 1


def test_a_model_with_no_site_fails_no_check_of_others(tmp_path):
    plain = save(tmp_path, f"{X} => {Y} {{ y = Relu (x) }}", name="plain")
    padded = save(tmp_path, f"{X} => {Y} <{BORDER}> {{ y = Pad (x, p) }}")
    done, run = check(tmp_path, plain, padded, "-b", "numpy")
    assert done.status == 0 and "plain.onnx: it has no Pad node" in run.notes[0]
    other = save(tmp_path, f"{X} => {Y} {{ y = Abs (x) }}", name="other")
    with pytest.raises(padfuzz.BadInput, match=r"plain.onnx: it has no Pad.*other.onnx"):
        padfuzz.check([plain, other], ["numpy"], out=tmp_path / "none")


@posix
def test_an_interrupt_keeps_the_sites_that_had_failed(tmp_path):
    graph = f"""{X} => {Y}
    {{ a = MaxPool <{SAME}> (x)   b = Abs (a)   y = AveragePool <{SAME}> (b) }}"""
    mistake = """if 'MaxPool' in ops: y += 1
if 'AveragePool' in ops: open('waiting', 'w').close(); __import__('time').sleep(1e4)"""
    mistake = mistake.replace("'waiting'", ascii(str(tmp_path / "waiting")))
    backend, out = runtime(tmp_path, mistake), tmp_path / "run"
    flags = ["-b", backend, "--timeout", "1h", "--out", out]
    line = [sys.executable, "-m", "padfuzz", "check", save(tmp_path, graph), *flags]
    with subprocess.Popen(line, cwd=tmp_path) as process:
        try:
            eventually((tmp_path / "waiting").exists)
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(LIMIT) == 130
    run = padfuzz.load_run(out)
    assert [site.verdicts[backend] for site in run.sites] == ["new", "not run"]
    (finding,) = run.findings
    assert (run.state, run.problems, finding.kind) == ("interrupted", [], "wrong-values")
    assert all((out / name).exists() for name in (*REPORTS, f"findings/{finding.id}/repro.py"))


def test_a_worker_that_is_killed_once_from_outside_does_not_fail_a_model(tmp_path):
    mark = ascii(str(tmp_path / "killed"))
    once = f"import os\nif 'Add' in ops and not os.path.exists({mark}):\n"
    once += f"    open({mark}, 'w'); os.kill(os.getpid(), 9)"
    done, _ = check(tmp_path, stepped(tmp_path, "mask"), "-b", runtime(tmp_path, once))
    assert (done.status, (tmp_path / "killed").exists()) == (0, True)
