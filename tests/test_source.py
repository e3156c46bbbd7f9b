"""`check MODEL` at every size, against its source, and with a tolerance."""

import pytest

import padfuzz
from padfuzz.execute.budget import Budget
from padfuzz.execute.reference import unoptimised_onnxruntime
from padfuzz.sites import sizes, whole_sizes
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.survey import SitePlan
from tests.onnx_models import SAME, Y, save
from tests.test_gate import check, onnxruntime, runtime  # noqa: F401
from tests.user import command

ROW = "(float[1, 1, n] x) => (float[?, ?, ?] y)"
# The pads that a pool of 3 by 2 needs for an even size, as a tracer would keep them.
BAKED = f"""{ROW} <int64[6] p = {{0, 0, 0, 0, 0, 1}}>
{{ a = Pad (x, p)   y = MaxPool <kernel_shape = [3], strides = [2]> (a) }}"""
SKIP = f"""{ROW} <float[1, 1, 2] w = ?>
{{ a = Conv <strides = [2]> (x, w)   b = ConvTranspose <strides = [2]> (a, w)
   y = Concat <axis = 1> (x, b) }}"""
CIRCULAR = f"""{ROW} <int64[1] last = {{-1}}, int64[1] end = {{999}}, int64[1] axis = {{2}}>
{{ a = Slice (x, last, end, axis)   y = Concat <axis = 2> (a, x) }}"""
ROUNDS = f"{ROW} <float k = {{1000}}> {{ a = Mul (x, k)   b = Round (a)   y = Abs (b) }}"
SOURCES = """\
import os
import numpy as np


def pool(x, pads):
    padded = np.pad(x, [(0, 0), (0, 0), pads])
    return np.lib.stride_tricks.sliding_window_view(padded, 3, 2)[:, :, ::2].max(-1)


def same(inputs):
    x = inputs["x"]
    return [pool(x, (x.shape[2] % 2, 1))]


def circular(inputs):
    return [np.pad(inputs["x"], [(0, 0), (0, 0), (1, 0)], "wrap").astype("float64")]


def even_only(inputs):
    assert inputs["x"].shape[2] % 2 == 0, "an odd size"
    return circular(inputs)


def crashes_if_odd(inputs):
    return os.abort() if inputs["x"].shape[2] % 2 else circular(inputs)


def random(inputs):
    return [y + np.random.rand() + np.random.rand(*y.shape) for y in circular(inputs)]


other_weights = lambda inputs: [2 * circular(inputs)[0]]
unchanged = lambda inputs: [np.concatenate([inputs["x"]] * 2, 1)]
by_name = lambda inputs: {"y": inputs["x"]}
two = lambda inputs: 2 * circular(inputs)
no_arguments = lambda: []
"""


def checked(folder, graph, backends=("onnxruntime",), source=None, span="8..16", **more):
    (folder / "sources.py").write_text(SOURCES)
    return padfuzz.check(
        save(folder, graph),
        backends,
        inputs={"x": f"1,1,{span}"},
        source=source and f"{folder / 'sources.py'}:{source}",
        out=folder / "run",
        corpus=None,
        **more,
    )


def blamed(run, backend=None):
    """Who is to blame, by the last size of each run that does not agree."""
    rows = [one for one in run.whole if one.verdict != "agrees" and backend in (None, one.backend)]
    return {int(one.sizes.rpartition(",")[2]): one.blame or one.verdict for one in rows}


def test_pads_that_an_exporter_baked_in_are_the_exports_fault(tmp_path):
    (tmp_path / "sources.py").write_text(SOURCES)
    flags = ("-b", "onnxruntime", "--input", "x=1,1,8..16", "--source", "sources.py:same")
    done, run = check(tmp_path, save(tmp_path, BAKED), *flags)
    assert (done.status, blamed(run), run.findings) == (1, {9: "export"}, [])
    assert "the shape [1, 1, 4], and its source [1, 1, 5]. The export is to blame" in done.out
    assert "it fails where n is odd" in done.out
    assert "<failure" in (tmp_path / "run/junit.xml").read_text()


def test_a_runtime_that_alone_differs_from_the_source_is_to_blame(tmp_path):
    backend = runtime(tmp_path, "if x.shape[2] == 16: y[..., 0] = 5")
    run = checked(tmp_path, CIRCULAR, [backend], "circular")
    assert (run.exit_status, blamed(run), run.sites) == (1, {16: "runtime"}, [])
    (finding,) = run.findings
    assert finding.affects[0].failing == ["x=1,1,16"] and "x=1,1,8" in finding.affects[0].passing


def test_a_size_of_the_range_that_the_model_rejects_is_red(tmp_path):
    run = checked(tmp_path, SKIP)
    assert (run.exit_status, blamed(run)) == (1, {9: "model"})
    assert "stops at the Concat node" in run.notes[-1]


@pytest.mark.parametrize(("tolerance", "status"), [(None, 3), (0.3, 1), (0.4, 0)])
def test_a_third_of_the_range_does_not_pass_as_rounding(tmp_path, tolerance, status):
    backend = runtime(tmp_path, "y[..., 0] += np.ptp(y) / 3")
    run = checked(tmp_path, ROUNDS, [backend], span="16", tolerance=tolerance)
    (whole,) = run.whole
    assert run.exit_status == status and whole.difference == pytest.approx(1 / 3)
    assert ("--tolerance" in run.notes[-1]) == (status == 3)


def whole_points(folder, graph, given):
    source = OnnxSource(save(folder, graph), unoptimised_onnxruntime(Budget()), 2**20)
    return whole_sizes.points(SitePlan(source, sizes.from_flags([given])))


def test_the_sizes_are_both_ends_and_each_remainder_of_nodes_that_do_not_pad(tmp_path):
    graph = f"""{ROW} {{ a = MaxPool <kernel_shape = [3], strides = [3]> (x)
    y = MaxPool <kernel_shape = [4], strides = [4]> (a) }}"""
    lengths = [n for (n,) in whole_points(tmp_path, graph, "x=1,1,100..1000")]
    assert {100, 1000} <= set(lengths) and len(lengths) <= 7
    assert {n % 3 for n in lengths} == {0, 1, 2} and {n // 3 % 4 for n in lengths} == {0, 1, 2, 3}


def test_the_sizes_stay_in_ranges_of_different_lengths(tmp_path):
    graph = f"(float[n, 1, h, w] x) => {Y} {{ y = MaxPool <{SAME}, strides = [4, 4]> (x) }}"
    points = whole_points(tmp_path, graph, "x=1..3,1,8..9,8..500")
    assert {(1, 8, 8), (3, 9, 500)} <= set(points) and {h for _, h, _ in points} == {8, 9}
    assert {w % 4 for *_, w in points} == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"source": "sources.py"}, "name a function"),
        ({"source": "onnxruntime"}, "name a function"),
        ({"source": "absent.py:f"}, "no such file: absent.py"),
        ({"source": print}, "runs in a worker"),
        ({"tolerance": -1}, "give a share"),
        ({"tolerance": float("nan")}, "give a share"),
    ],
)
def test_a_bad_source_or_tolerance_is_refused_before_the_model_is_read(more, words):
    with pytest.raises(padfuzz.BadInput, match=words):
        padfuzz.check("absent.onnx", **more)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("graph", "source", "status", "blame", "words"),
    [
        (CIRCULAR, "circular", 0, {}, "agrees exactly with its source"),
        (CIRCULAR, "even_only", 1, {9: "model"}, "an odd size"),
        (CIRCULAR, "crashes_if_odd", 3, {9: "undecided"}, "its source crashes"),
        (CIRCULAR, "random", 3, dict.fromkeys((8, 9, 16), "undecided"), "eval()"),
        (CIRCULAR, "other_weights", 1, dict.fromkeys((8, 9, 16), "export"), "the file's weights"),
        (CIRCULAR, "by_name", 2, {}, "must return a list of arrays, not dict"),
        (CIRCULAR, "two", 2, {}, "returns 2 arrays, and the model has 1 output"),
        (SKIP, "unchanged", 1, dict.fromkeys((8, 9, 16), "export"), "stops at the Concat"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_what_a_source_does_decides_the_blame(tmp_path, graph, source, status, blame, words):
    run = checked(tmp_path, graph, source=source)
    said = [*run.notes, *(one.text for one in run.problems), *(one.detail for one in run.whole)]
    assert (run.exit_status, blamed(run), run.findings) == (status, blame, [])
    assert words in " ".join(said)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "words"), [("absent", "defines no"), ("no_arguments", "called")])
def test_a_source_that_does_not_load_is_bad_input(tmp_path, name, words):
    with pytest.raises(padfuzz.BadInput, match=f"^--source .*{words}"):
        checked(tmp_path, CIRCULAR, source=name)


@pytest.mark.slow
def test_a_backend_that_takes_no_model_does_not_hide_a_wrong_export(tmp_path):
    graph = f"{ROW} <int64[6] p = {{0, 0, 1, 0, 0, 0}}> {{ y = Pad (x, p) }}"
    run = checked(tmp_path, graph, ["numpy"], "circular")
    assert (run.exit_status, set(blamed(run).values())) == (1, {"export"})


@pytest.mark.slow
def test_the_export_is_not_blamed_where_the_reference_gets_a_site_wrong(tmp_path):
    # ONNX Runtime forgets the dilation when it works out SAME's pads.
    pool = 'MaxPool <kernel_shape = [3], dilations = [2], auto_pad = "SAME_UPPER"> (x)'
    (tmp_path / "same.py").write_text(
        "import numpy as np\n"
        "def f(inputs):\n"
        "    x = np.pad(inputs['x'], [(0, 0), (0, 0), (2, 2)], constant_values=-np.inf)\n"
        "    return [np.maximum.reduce([x[..., :-4], x[..., 2:-2], x[..., 4:]])]\n"
    )
    model = save(tmp_path, f"(float[1, 1, 12] x) => (float[?, ?, ?] y) {{ y = {pool} }}")
    done, run = check(tmp_path, model, "-b", "onnxruntime", "--source", "same.py:f")
    assert done.status == 1 and {one.blame for one in run.whole} == {None, "runtime"}


@pytest.mark.slow
def test_a_stand_in_that_the_model_rejects_fails_nothing(tmp_path):
    done, run = check(tmp_path, save(tmp_path, SKIP), "-b", "onnxruntime")
    assert (done.status, [one.sizes for one in run.whole]) == (0, ["x=1,1,64", "x=1,1,128"])


@pytest.mark.slow
def test_a_finding_on_a_model_with_no_site_can_be_accepted(tmp_path):
    flags = (save(tmp_path, CIRCULAR), "-b", runtime(tmp_path, "y[..., 0] = 5"))
    assert check(tmp_path, *flags)[0].status == 1
    assert "added as" in command(tmp_path, "accept", "run").out
    done, run = check(tmp_path, *flags)
    assert (done.status, [one.status for one in run.findings]) == (0, ["known"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("graph", "mistake", "status"),
    [
        (ROUNDS, "y[..., 0] += 1", 0),
        (CIRCULAR, "y[..., 0] += np.ptp(y) / 100", 3),
        (f"{ROW} <float k = {{1000}}> {{ y = Add (x, k) }}", "y[..., 0] += np.ptp(y) / 3", 3),
    ],
    ids=["one step", "plain floats", "a narrow range"],
)
def test_a_small_difference_passes_only_if_rounding_explains_it(tmp_path, graph, mistake, status):
    assert checked(tmp_path, graph, [runtime(tmp_path, mistake)], span="16").exit_status == status


@pytest.mark.slow
@pytest.mark.parametrize(("cut", "verdict", "status"), [(1, "not run", 0), (600, "undecided", 3)])
def test_a_length_that_the_data_decides_may_change_only_as_noise_does(
    tmp_path, cut, verdict, status
):
    graph = """(float[1, 1, n] x) => (int64[?, ?] y)
    <int64[6] p = {0, 0, 1, 0, 0, 1}, float k = {0}>
    { a = Pad (x, p)   b = Greater (a, k)   y = NonZero (b) }"""
    backend = runtime(tmp_path, f"if 'NonZero' in ops: y = y[:, {cut}:]")
    run = checked(tmp_path, graph, [backend], span="4000")
    assert ([one.verdict for one in run.whole], run.exit_status) == ([verdict], status)
