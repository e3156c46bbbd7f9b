"""Environments for releases, and the search among releases.

Apart from one real NumPy, packages come from a folder of tiny wheels made here.
"""

import contextlib
import math
import os
import random
import socket
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.case import Case
from padfuzz.model.errors import BackendUnavailable, BadInput
from padfuzz.model.judge import Kind
from padfuzz.releases import cache, recipes
from padfuzz.releases.bisect import Bisection, Conclusion, ReleaseVerdict, bisect
from padfuzz.releases.environments import interpreter
from padfuzz.releases.index import between, published
from padfuzz_backends.registry import BUILTIN, Companions


@pytest.fixture(autouse=True)
def own_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PADFUZZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")


@pytest.fixture
def wheels(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty folder that pip's settings name as the only source of packages."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")) and name != "UV_PYTHON_DOWNLOADS":
            monkeypatch.delenv(name)
    folder = tmp_path / "wheels"
    folder.mkdir()
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", folder.as_uri())
    return folder


@pytest.fixture
def silent_index(wheels: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[socket.socket]:
    """pip's index, which accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.getsockname()[1]}/simple")
        yield server


def add_wheel(
    folder: Path, name: str, version: str, source: str = "", tag: str = "py3-none-any"
) -> None:
    stem = f"{name.replace('-', '_')}-{version}"
    with zipfile.ZipFile(folder / f"{stem}-{tag}.whl", "w") as wheel:
        wheel.writestr(f"{name.replace('-', '_')}.py", f"__version__ = {version!r}\n{source}")
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        layout = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
        wheel.writestr(f"{stem}.dist-info/WHEEL", layout)
        wheel.writestr(f"{stem}.dist-info/RECORD", "")


def numpy_of(python: Path) -> str:
    command = [python, "-I", "-c", "import numpy; print(numpy.__version__)"]
    return subprocess.check_output(command, text=True).strip()


def test_a_real_old_release_shows_its_fault() -> None:
    try:
        runner = Runner(spec.parse("numpy==1.24.4"))
    except BackendUnavailable as why:
        pytest.skip(f"needs a package index and Python 3.8 to 3.11: {why}")
    with runner:
        assert runner.environment.version == "1.24.4"
        assert runner.trial(Case([3], [[1, 4]], "wrap")).kind is Kind.WRONG_VALUES
        assert runner.trial(Case([3], [[1, 2]], "wrap")).passed


@pytest.mark.slow
def test_threads_share_one_install_which_is_then_listed_and_cleared(wheels: Path) -> None:
    add_wheel(wheels, "numpy", "1.0")
    said: list[str] = []
    with ThreadPoolExecutor() as pool:
        (python,) = set(pool.map(lambda _: interpreter("numpy", "1.0", said.append), range(3)))
    assert numpy_of(python) == "1.0"
    assert sum("on Python" in message for message in said) == 1
    assert interpreter("numpy", "1.0", pytest.fail) == python

    (slot,) = cache.entries()
    size = slot.size
    assert (slot.name, slot.release, slot.ready) == ("numpy", "1.0", True)
    assert cache.clear("jax") == cache.clear("numpy", "2.0") == []
    assert cache.clear("numpy", "1.0.0") == [(slot, size)]
    assert cache.entries() == []
    assert sum(file.stat().st_size for file in cache.root().rglob("*") if file.is_file()) < 100


@pytest.mark.slow
def test_a_new_environment_is_checked_with_telemetry_off(
    wheels: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    add_wheel(wheels, "numpy", "2.0")
    add_wheel(wheels, "onnx", "1.0")
    check = "import os; assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    add_wheel(wheels, "onnxruntime", "1.0", check)
    assert interpreter("onnxruntime", "1.0").exists()


@pytest.mark.slow
def test_numpy_is_held_back_for_a_release_that_cannot_load_under_numpy_2(wheels: Path) -> None:
    add_wheel(wheels, "numpy", "1.26")
    add_wheel(wheels, "numpy", "2.0")
    add_wheel(wheels, "onnx", "1.0", "import numpy; assert numpy.__version__ < '2'")
    assert numpy_of(interpreter("onnx-reference", "1.0")) == "1.26"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "release", "reason"),
    [
        ("numpy", "9.9", "no wheel of numpy 9.9"),
        ("onnxruntime", "1.0", "onnx was not found"),
        ("wgpu", "1.0", "ImportError: no libfoo"),
    ],
)
def test_a_failed_install_says_why_in_one_line_and_leaves_nothing(
    wheels: Path, name: str, release: str, reason: str
) -> None:
    add_wheel(wheels, "numpy", "1.0")
    add_wheel(wheels, "onnxruntime", "1.0")
    add_wheel(wheels, "wgpu", "1.0", "raise ImportError('no libfoo')")
    with pytest.raises(
        BackendUnavailable, match=rf"^cannot install {name}=={release}: .*{reason}.*$"
    ):
        interpreter(name, release)
    assert cache.entries() == []


@pytest.mark.slow
def test_an_interrupted_install_leaves_nothing(wheels: Path) -> None:
    def interrupt(message: str) -> None:
        if "on Python" in message:
            raise KeyboardInterrupt

    add_wheel(wheels, "numpy", "1.0")
    with pytest.raises(KeyboardInterrupt):
        interpreter("numpy", "1.0", interrupt)
    assert cache.entries() == []


@pytest.mark.slow
def test_a_killed_install_leaves_no_uv_and_is_done_again(
    wheels: Path, silent_index: socket.socket, monkeypatch: pytest.MonkeyPatch
) -> None:
    source = "from padfuzz.releases.environments import interpreter; interpreter('numpy', '1.0')"
    installer = psutil.Popen([sys.executable, "-c", source])
    try:
        connection, _ = silent_index.accept()
        (uv,) = [c for c in installer.children(recursive=True) if c.name() in ("uv", "uv.exe")]
        uv.parent().kill()  # on Windows, `installer` is only a launcher
        with connection, contextlib.suppress(ConnectionError):
            connection.settimeout(15)  # below uv's own patience, so only its death ends this loop
            while connection.recv(4096):
                pass
    finally:
        if installer.poll() is None:
            installer.kill()
        installer.wait()
    assert [slot.ready for slot in cache.entries()] == [False]

    add_wheel(wheels, "numpy", "1.0")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert numpy_of(interpreter("numpy", "1.0")) == "1.0"


@pytest.mark.slow
def test_a_range_holds_final_releases_with_a_usable_wheel(wheels: Path) -> None:
    for version in ("1.2", "1.10", "1.9+cpu", "1.9", "1.11rc1", "2.0", "3.0"):
        add_wheel(wheels, "numpy", version)
    add_wheel(wheels, "numpy", "1.5", tag="py2-none-any")
    assert between("numpy", "1.2.0", "2.5") == ["1.2.0", "1.9", "1.10", "2.0", "2.5"]


@pytest.mark.slow
def test_uvs_own_settings_are_followed_too(wheels: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("PIP_FIND_LINKS")
    monkeypatch.setenv("UV_FIND_LINKS", wheels.as_uri())
    add_wheel(wheels, "torch-directml", "0.2.dev1")
    assert published("torch-directml") == ["0.2.dev1"]


@pytest.mark.parametrize(
    ("name", "first", "last"), [("numpy", "2", "1"), ("numpy", "x", "1"), ("kernel", "1", "2")]
)
def test_a_senseless_range_is_bad_input(name: str, first: str, last: str) -> None:
    with pytest.raises(BadInput):
        between(name, first, last)


def test_irees_dated_releases_come_first_under_their_old_name() -> None:
    assert recipes.order("iree", "20240621.931") < recipes.order("iree", "2.9.0")
    assert recipes.distribution("iree", "20240621.931") == "iree-compiler"
    assert recipes.distribution("iree", "3.0.0") == "iree-base-compiler"


@pytest.mark.parametrize("name", [name for name, entry in BUILTIN.items() if entry.distribution])
def test_every_backend_with_releases_has_a_recipe(name: str) -> None:
    assert recipes.recipe(name, "1.0") != Companions()


def history(letters: str) -> dict[str, ReleaseVerdict]:
    verdicts = {verdict[0]: verdict for verdict in ReleaseVerdict}
    return {f"1.{minor}": verdicts[letter] for minor, letter in enumerate(letters)}


@pytest.mark.parametrize(
    ("letters", "answer"),
    [
        ("ggbb", "The first bad release is 1.2; 1.1 is good."),
        ("sbbgs", "The first fixed release is 1.3; 1.2 is bad."),
        (
            "gssb",
            "The first bad release is one of 1.1, 1.2, 1.3; 1.0 is good, "
            "and those before 1.3 were skipped.",
        ),
        ("gbg", "Both 1.0 and 1.2 are good, so there is no change to find."),
        ("bbs", "Both 1.0 and 1.1 are bad, so there is no change to find."),
        ("sbs", "Only 1.1 could be judged, and it is bad."),
        ("ss", "No release in the range could be judged."),
        ("", "No release in the range could be judged."),
    ],
)
def test_the_answer_in_words(letters: str, answer: str) -> None:
    truth = history(letters)
    assert str(bisect(list(truth), truth.__getitem__)) == answer


def search(truth: dict[str, ReleaseVerdict]) -> tuple[Bisection, list[str]]:
    asked: list[str] = []

    def test(release: str) -> ReleaseVerdict:
        asked.append(release)
        return truth[release]

    return bisect(list(truth), test), asked


def test_without_skips_the_search_is_exact_and_logarithmic() -> None:
    for size in range(2, 40):
        for change in range(1, size):
            result, asked = search(history("b" * change + "g" * (size - change)))
            assert (result.conclusion, result.release) == (Conclusion.FIRST_FIXED, f"1.{change}")
            assert len(asked) <= 2 + math.ceil(math.log2(size - 1))


def test_on_any_history_the_answer_is_a_real_change_with_only_skips_inside() -> None:
    chance = random.Random(0)
    for _ in range(2000):
        truth = history("".join(chance.choices("gbs", k=chance.randint(0, 20))))
        result, asked = search(truth)
        assert len(asked) == len(set(asked))
        assert result.verdicts == {release: truth[release] for release in asked}
        judged = [verdict for verdict in truth.values() if verdict is not ReleaseVerdict.SKIPPED]
        assert bool(result.suspects) == (bool(judged) and judged[0] is not judged[-1])
        if result.suspects:
            span = [result.before, *result.suspects]
            assert span == list(truth)[list(truth).index(result.before) :][: len(span)]
            skips = [ReleaseVerdict.SKIPPED] * (len(span) - 2)
            assert [truth[release] for release in span] == [judged[0], *skips, judged[-1]]


def test_a_projects_overrides_do_not_swap_the_release(
    wheels: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    for version in ("1.0", "2.0"):
        add_wheel(wheels, "numpy", version)
    (tmp_path / "pyproject.toml").write_text('[tool.uv]\noverride-dependencies = ["numpy==2.0"]')
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.chdir(tmp_path)  # the cache lies under it too
    assert numpy_of(interpreter("numpy", "1.0")) == "1.0"
