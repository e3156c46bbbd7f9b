"""Real old releases, installed into the user's cache. torch takes about 1.4 GB a release."""

import pytest

import padfuzz
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.case import Case
from padfuzz.model.errors import BackendUnavailable
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.releases.bisect import Conclusion, ReleaseVerdict, bisect
from padfuzz.releases.index import between, published
from padfuzz_backends.adapters.history import release as minor
from tests.user import plain_case, windowed

pytestmark = pytest.mark.slow
WIDTH = [[0, 0], [0, 0], [0, 0], [1, 1]]


def trials(backend: str, *cases: Case) -> list[Trial]:
    with Runner(spec.parse(backend)) as runner:
        return runner.trials(cases)


@pytest.mark.parametrize(
    ("bad", "good", "case", "kind"),
    [
        (
            "torch-cpu==1.4.0",
            "torch-cpu",
            windowed("conv", [1, 1], [1, 1, 3, 3], WIDTH, "wrap"),
            Kind.WRONG_SHAPE,
        ),
        (
            "onnxruntime==1.17.3",
            "onnxruntime==1.16.3",
            windowed("pad-maxpool", [1, 2], [1, 1, 1, 1], WIDTH, data="negative"),
            Kind.WRONG_VALUES,
        ),
        (
            "onnxruntime==1.19.2",
            "onnxruntime==1.17.3",
            windowed("pad-averagepool", [1, 2], [1, 1, 1, 1], WIDTH),
            Kind.WRONG_VALUES,
        ),
        ("numpy==1.17.5", "numpy==1.25.2", Case([3], [[1, 4]], "wrap"), Kind.WRONG_VALUES),
    ],
)
def test_a_fault_shows_only_on_its_bad_release(bad: str, good: str, case: Case, kind: Kind) -> None:
    assert trials(bad, case)[0].kind is kind
    assert trials(good, case)[0].passed


def test_what_torch_did_not_offer_yet_is_unsupported() -> None:
    image = [1, 1, 3, 3]
    later = trials(
        "torch-cpu==1.4.0",
        Case([2, 3], [[0, 0], [1, 1]], "reflect"),
        Case([1, *image], [[0, 0], *WIDTH], "reflect"),
        Case(image, WIDTH, "reflect", "int32"),
        Case(image, WIDTH, dtype="complex64"),
        Case(image, WIDTH, dtype="bfloat16"),
        Case(image, WIDTH, "wrap", options={"call": "module"}),
        windowed("conv", [1, 1], image, WIDTH, "reflect"),
        windowed("conv", [1, 3], image, WIDTH, options={"padding": "same"}),
        Case([1, 1, 3], [[0, 0], [0, 0], [-1, 0]], "wrap"),
    )
    assert {trial.outcome.ending for trial in later} == {Ending.UNSUPPORTED}


def test_a_last_window_that_an_old_opset_leaves_open_is_divergent_and_not_wrong() -> None:
    pool = {"op": "max-pool", "kernel": [3], "strides": [3], "pads": [[1, 1]], "ceil_mode": True}
    (trial,) = trials("onnxruntime==1.19.2", Case([1, 1, 5], ops=[pool], options={"opset": "14"}))
    assert trial.kind is Kind.DIVERGENT
    assert trial.outcome.y and trial.outcome.y.shape == (1, 1, 3)


@pytest.mark.parametrize("release", ["1.4.0", "1.7.0"])
def test_an_old_onnxruntime_runs_the_opsets_that_it_has(release) -> None:
    cases = [Case([3], [[1, 2]], mode) for mode in ("edge", "wrap")]
    edge, wrap = trials(f"onnxruntime=={release}", *cases)
    assert edge.passed
    assert wrap.outcome.ending is Ending.UNSUPPORTED


def runs_everyday_cases(backend: str) -> None:
    """A window may be wrong in an old release, but it must get as far as the library."""
    pads = [Case([2, 3], [[1, 0], [1, 2]], mode, value=7) for mode in ("constant", "edge")]
    done = trials(backend, *pads, *map(plain_case, ("conv", "max-pool")))
    assert all(trial.passed for trial in done[: len(pads)]), (backend, done)
    assert {trial.outcome.ending for trial in done} <= {Ending.OK, Ending.REFUSED}, (backend, done)


@pytest.mark.parametrize(("name", "first"), [("onnx-reference", (1, 13)), ("onnxruntime", (1, 0))])
def test_each_minor_release_that_installs_runs(name, first) -> None:
    newest = {minor(release): release for release in published(name) if minor(release) >= first}
    ran = []
    for release in newest.values():
        try:
            runs_everyday_cases(f"{name}=={release}")
            ran.append(release)
        except BackendUnavailable as why:
            if not str(why).startswith("cannot install"):
                raise
    assert len(ran) > len(newest) / 2


def test_scipy_is_not_asked_for_the_grid_modes_before_it_had_them() -> None:
    cases = [Case([3], [[1, 2]], mode) for mode in ("edge", "wrap", "constant")]
    edge, *later = trials("scipy==1.4.1", *cases)
    assert edge.passed
    assert {trial.outcome.ending for trial in later} == {Ending.UNSUPPORTED}


def test_a_crash_of_pad_is_not_blamed_on_the_chain_that_holds_it(tmp_path) -> None:
    ops = [{"op": "pad", "pads": [[0, 1]]}, {"op": "relu"}]
    case = Case([2], ops=ops, options={"axes": "negative"})
    run = padfuzz.minimise(case, "onnxruntime==1.14.1", out=tmp_path)
    assert [f.case.names for f in run.findings if f.kind is Kind.CRASH] == [("pad",)]


def test_bisect_finds_the_release_that_fixed_numpys_wrap() -> None:
    def test(release: str) -> ReleaseVerdict:
        (trial,) = trials(f"numpy=={release}", Case([3], [[1, 4]], "wrap"))
        return ReleaseVerdict.BAD if trial.kind else ReleaseVerdict.GOOD

    result = bisect(between("numpy", "1.24.3", "1.25.2"), test)
    assert (result.conclusion, result.release) == (Conclusion.FIRST_FIXED, "1.25.0")
