"""What padfuzz assumes of libraries and platforms that the tests do not run on."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.support import outside
from tests.needs import needs
from tests.user import command

ROOT = Path(__file__).parent.parent
# It prints what the oracle expects of many cases.
EXPECTED = """\
import hashlib, itertools, sys
from tests import windows_numpy
if sys.argv[1] == "windows":
    windows_numpy.simulate()
from padfuzz.generate.scope import Aim
from padfuzz.generate.stream import Stream
from padfuzz.model import judge, oracle
from padfuzz.model.ops.base import ANY, Class
from padfuzz_backends.dialects import onnx_
for only, count in (({}, 400), ({"ops": ["pad", "max-pool"]}, 200)):
    for case in itertools.islice(Stream(onnx_.CONTRACT, "0", aim=Aim(only)), count):
        if case.category is not Class.INVALID:
            for one in judge.outputs(case, next(iter(oracle.readings(case))), ANY):
                print(one.name, one.cells.dtype, hashlib.sha256(one.cells.tobytes()).hexdigest())
"""
# Stands in for ONNX Runtime, and says what it would read as it loads.
FAKE_RUNTIME = """\
import os
print("telemetry is", "off" if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else "on")
raise SystemExit
"""
WRAPPER = """\
def run(model, inputs):
    import onnxruntime as ort
    return [y + 1 for y in ort.InferenceSession(model).run(None, inputs)]
"""


def python(source, *args, **options):
    line = [sys.executable, "-c", source, *args]
    return subprocess.check_output(line, text=True, **{"cwd": ROOT, **options})


def test_the_oracle_expects_the_same_where_the_default_integer_is_int32():
    here, windows = (python(EXPECTED, platform).splitlines() for platform in ("here", "windows"))
    assert any(line.startswith("indices int64") for line in here)
    assert windows == here


@pytest.mark.parametrize(
    ("machine", "package"),
    [("AMD64", "tensorflow-cpu"), ("aarch64", "tensorflow"), ("arm64", "tensorflow")],
)
def test_releases_of_tensorflow_come_from_a_package_that_the_machine_has(machine, package):
    printed = python(
        f"import platform; platform.machine = lambda: {machine!r}\n"
        "from padfuzz_backends.registry import BUILTIN\n"
        "for one in BUILTIN.values(): print(one.distribution, *one.recipe.companions)"
    )
    assert {name for name in printed.split() if name.startswith("tensorflow")} == {package}


def test_dask_is_not_asked_for_the_median():
    needs("dask-array")
    with Runner(spec.parse("dask-array")) as runner:
        mean, median = (
            Case([3], ops=[{"op": "numpy-pad", "pads": [[1, 1]], "mode": mode}])
            for mode in ("mean", "median")
        )
        assert outside(median, runner.contract) and not outside(mean, runner.contract)


def test_a_repro_turns_telemetry_off_before_it_loads_onnxruntime(tmp_path):
    needs("onnxruntime")
    (tmp_path / "wrapper.py").write_text(WRAPPER)
    line = "check --shape=3 --pads=1:1 --mode=edge -b onnx:wrapper.py:run --out=run"
    assert command(tmp_path, *line.split()).status == 1
    (repro,) = tmp_path.glob("run/findings/*/repro.py")
    (tmp_path / "fake").mkdir()
    (tmp_path / "fake/onnxruntime.py").write_text(FAKE_RUNTIME)
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "fake")}
    del env["ORT_DISABLE_TELEMETRY"]
    assert python(repro.read_text(), cwd=tmp_path, env=env) == "telemetry is off\n"


@pytest.mark.skipif(sys.platform == "win32", reason="the workflow runs on Linux")
def test_the_pull_request_workflow_checks_out_what_the_request_was_merged_into(tmp_path):
    workflow = (ROOT / ".github/workflows/pull-request.yml").read_text()
    step = workflow.partition("name: Check out the baseline")[2].splitlines()[1]
    history = """
        git init -q -b main origin && cd origin
        git config user.name test && git config user.email test@example.org
        echo old > main.txt && git add . && git commit -qm old
        git switch -qc request && echo new > request.txt && git add . && git commit -qm request
        git switch -q main && echo new > main.txt && git commit -qam newer
        git merge -q --no-ff request -m merge && cd ..
    """
    depth = workflow.partition("fetch-depth:")[2].split()[0]
    clone = f'git clone -q --depth={depth} "file://$PWD/origin" clone && cd clone'
    script = "\n".join([history, clone, step.partition("run:")[2]])
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    base = tmp_path / "clone/base"
    assert (base / "main.txt").read_text() == "new\n" and not (base / "request.txt").exists()
