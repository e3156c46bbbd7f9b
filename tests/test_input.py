"""What people paste and save is read exactly, or refused in one line."""

import json
import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import padfuzz
from padfuzz import BadInput, Case, strategies
from padfuzz.cli import cases as case_commands
from padfuzz.model import spelling, values
from padfuzz.model.case import to_json
from padfuzz.model.finding import Record
from padfuzz.model.judge import Kind
from padfuzz.store import casefile, settings
from padfuzz_backends.contract import DTYPES
from padfuzz_backends.source import dtype_of
from tests.user import command, write_kernel

GOOD = {"format": 1, "shape": [1, 2], "dtype": "float32", "pads": [[0, 0], [0, 1]], "mode": "wrap"}
IMAGE = Case([1, 3, 4, 4], [(0, 0), (0, 0), (0, 0), (1, 2)], "edge", "float16")


def but(**changes):
    return json.dumps({**GOOD, **changes})


def from_flags(shape="1,3,4,4", mode="edge", dtype="float16", value=None, **pads):
    orders = {f"--{name.replace('_', '-')}": text for name, text in pads.items()}
    return case_commands.from_flags(shape, mode, dtype, value, orders or {"--torch-pad": "1,2"})


def assert_one_line(done, status, *words):
    assert (done.status, len(done.err.splitlines())) == (status, 1), done.err
    assert done.err.startswith("padfuzz: ") and len(done.err) < 500
    assert all(word in done.err for word in words), done.err


@pytest.mark.parametrize(
    "flags",
    [
        *({"shape": s} for s in ("1x3x4x4", "(1, 3, 4, 4)", "torch.Size([1, 3, 4, 4])", "1 3 4 4")),
        *({"shape": s} for s in ("1\u00d73\u00d74\u00d74", "1X3X4X4", "[1,3,4,4,]")),
        *({"mode": m} for m in ("Replicate", "EDGE", "'replicate'", "mode='replicate'")),
        *({"dtype": d} for d in ("torch.float16", "fp16", "half", "np.float16", "f16", "FP16")),
        *({"dtype": d} for d in ("TensorProto.FLOAT16", "tensor(float16)", "dtype('float16')")),
        *({"torch_pad": p} for p in ("(1, 2, 0, 0)", "[1,2]", "pad=(1, 2)", "1 2 0 0 0 0 0 0")),
        *({"onnx_pads": p} for p in ("0,0,0,1,0,0,0,2", "[0, 0, 0, 1, 0, 0, 0, 2]")),
        *({"pads": p} for p in ("0:0,0:0,0:0,1:2", "((0, 0), (0, 0), (0, 0), (1, 2))")),
    ],
    ids=str,
)
def test_pasted_spellings(flags):
    assert from_flags(**flags) == IMAGE


def test_names_from_other_libraries():
    modes = map(spelling.mode, ("circular", "zeros", "Reflection"))
    assert list(modes) == ["wrap", "constant", "reflect"]
    dtypes = map(spelling.dtype, ("bf16", "torch.long", "torch.int", "tensor(float)", "u8"))
    assert list(dtypes) == ["bfloat16", "int64", "int32", "float32", "uint8"]


@pytest.mark.parametrize(
    ("text", "dtype", "value"),
    [
        ("-inf", "fp16", -math.inf),
        ("float('-inf')", "fp16", -math.inf),
        ("-np.inf", "fp16", -math.inf),
        ("NaN", "fp16", math.nan),
        ("\u22120.0", "fp32", -0.0),
        ("9007199254740993.0", "int64", 2**53 + 1),
        ("9223372036854775808", "uint64", 2**63),
        ("(1-2j)", "complex64", 1 - 2j),
        ("True", "bool", True),
    ],
)
def test_pasted_fills(text, dtype, value):
    assert repr(from_flags(mode="zeros", dtype=dtype, value=text).value) == repr(value)


def test_a_leading_minus_is_not_a_flag(tmp_path):
    flags = ("--shape", "4", "--mode", "zeros", "--torch-pad", "-1,2", "--value", "-inf")
    done = command(tmp_path, "check", *flags, "-b", "kernel")
    assert done.status == 0 and "2 3 4 -inf -inf" in done.out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_files_as_editors_save_them(tmp_path, encoding):
    file = tmp_path / "mes données" / "cas é.json"
    file.parent.mkdir()
    file.write_bytes(casefile.dumps(IMAGE).replace("\n", "\r\n").encode(encoding))
    assert padfuzz.load_case(file) == IMAGE


def test_minimise_from_a_path_with_spaces_and_accents(tmp_path):
    home = tmp_path / "mes données"
    home.mkdir()
    kernel = write_kernel(home, "if mode == 'edge': y = pad(x, pads, 'wrap', 0)")
    (home / "cas é.json").write_text(casefile.dumps(IMAGE), encoding="utf-16")
    done = command(tmp_path, "minimize", home / "cas é.json", "-b", kernel, "--out", home / "é")
    (finding,) = padfuzz.load_run(home / "é").findings
    assert (done.status, finding.case.shape, finding.repro_status) == (1, (2,), "verified")


@st.composite
def any_bits(draw):
    dtype = draw(st.sampled_from(DTYPES))
    size = dtype_of(dtype).itemsize
    raw = st.binary(min_size=size, max_size=size)
    drawn = raw.map(lambda bits: np.frombuffer(bits, dtype_of(dtype))[0].item())
    special = st.sampled_from(values.specials(dtype))
    scalars = special if dtype == "bool" else special | drawn
    data = draw(st.lists(scalars, min_size=1, max_size=4))
    return Case([4], [(1, 1)], dtype=dtype, value=draw(scalars), data=data)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("round-trip") / "case.json"


@given(any_bits() | strategies.cases(), any_bits())
def test_cases_and_records_round_trip_exactly(file, case, neighbour):
    record = Record("an-id", "numpy", "2.0", Kind.REFUSED, summary="é\n", passes=(neighbour,))
    record = replace(record, fits=(neighbour, case))
    text = casefile.dumps(case, record)
    json.loads(text, parse_constant=pytest.fail)  # strict JSON has no NaN
    file.write_text(text)
    entry = casefile.read_entry(file, 2**62)
    assert (entry.case, entry.known) == (case, record)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("uint64", 2**63),
        ("uint64", 2**64 - 1),
        ("int64", -(2**63)),
        ("float64", 2.0**63),
        ("float64", 5e-324),
        ("float32", -0.0),
        ("bfloat16", math.nan),
        ("complex128", complex(-0.0, -0.0)),
        ("complex128", complex(0.0, -0.0)),
        ("complex64", complex(math.nan, -math.inf)),
    ],
)
def test_extremes_round_trip(file, dtype, value):
    file.write_text(casefile.dumps(Case([1], [(0, 1)], dtype=dtype, value=value)))
    assert repr(padfuzz.load_case(file).value) == repr(value)


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("an1j-.e", max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("id"), inner),
    max_leaves=5,
)


@given(st.sampled_from([*to_json(IMAGE, whole=True), "known", "note"]), JUNK)
def test_junk_in_any_field_is_read_or_refused(file, field, junk):
    file.write_text(but(**{field: junk}))
    try:
        padfuzz.load_case(file)
    except BadInput as error:
        assert str(error).startswith(str(file))


BAD_FILES = {
    "cut short": (but()[:-9], "not valid JSON"),
    "empty": ("", "not valid JSON"),
    "a list": ("[]", "object"),
    "misspelt": (but().replace('"pads"', '"padding"'), "padding: unknown field"),
    "missing": ('{"shape": [], "pads": []}', "mode"),
    "twice": (but()[:-1] + ', "mode": "edge"}', "mode: given twice"),
    "newer": (but(format=3, novelty=1), "format: 3 is newer"),
    "odd pads": (but(pads=[[0, 0], [1]]), "pads"),
    "flat pads": (but(pads=[0, 0, 1]), "pads"),
    "few pads": (but(pads=[[0, 0]]), "pads"),
    "fraction": (but(shape=[1, 2.5]), "shape"),
    "negative size": (but(shape=[1, -2]), "shape"),
    "mode": (but(mode="mirror"), "mode: 'mirror'"),
    "dtype": (but(dtype="int"), "dtype: 'int'"),
    "fill too large": (but(dtype="uint8", value=256), "value: uint8 cannot hold"),
    "fill not whole": (but(dtype="int32", value=0.5), "value: int32 cannot hold"),
    "fill nan": (but(dtype="int32", value="nan"), "value: int32 cannot hold"),
    "fill overflows": (but(dtype="float16", value=1e6), "value: float16 cannot hold"),
    "fill past a double": (but(value=0).replace(": 0}", ": 1e999999999}"), "value"),
    "exponent past all": (but(value=0).replace(": 0}", ": 1e9999999999999999999999}"), "exponent"),
    "long number": (but(value=0).replace(": 0}", f": {'9' * 9000}}}"), "digits"),
    "deep": ("[" * 200_000, "nested too deeply"),
    "deep data": (but(data=0).replace(": 0}", f": {'[' * 400}{']' * 400}}}"), "data"),
    "huge shape": (but(shape=[10**9, 10**9]), "shape: the case spans"),
    "huge pads": (but(pads=[[0, 0], [0, 10**12]]), "pads: the case spans"),
    "huge but empty": (but(shape=[0, 10**15]), "--max-cells"),
    "huge file": (but(note="x" * 2**21), "limit"),
    "line break": (but(**{"a\nb": 1}), "unknown field"),
    "long name": (but(**{"a" * 9000: 1}), "unknown field"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_line(tmp_path, name):
    text, cause = BAD_FILES[name]
    (tmp_path / "bad.json").write_text(text)
    tracemalloc.start()
    try:
        for verb in ("check", "minimise", "replay"):
            assert_one_line(
                command(tmp_path, verb, "bad.json", "-b", "numpy"), 2, "bad.json", cause
            )
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()
    assert [path.name for path in tmp_path.iterdir()] == ["bad.json"]


CHECK = "check --shape 1,4 --mode wrap "


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        (CHECK + "--torch-pad 1,2,3", 2, "odd count"),
        (CHECK + "--onnx-pads 1,2", 2, "takes 4 numbers"),
        (CHECK + "--pads 0:0:1,2", 2, "--pads"),
        (CHECK + "--torch-pad 1,,2", 2, "missing"),
        (CHECK + "--torch-pad 1.5,2", 2, "whole number"),
        (CHECK + "--torch-pad 1,2 --pads 0:0,1:2", 2, "one of"),
        (CHECK + "--torch-pad 1,2 --dtype int8 --value 300", 2, "cannot hold"),
        (CHECK + "--torch-pad 1,2 --max-cells 5", 2, "limit of 5"),
        (CHECK + "--torch-pad 1,2 --timeout 0", 2, "--timeout"),
        (CHECK + "--torch-pad 1,2 -b numpy --out file/run", 2, "cannot write"),
        (CHECK + "--torch-pad 1,2 -b file.py:pad", 2, "does not import"),
        (CHECK + "--torch-pad 1,2 -b numpy@no-such-python", 3, "unavailable"),
        ("check", 2, "--shape"),
        ("check absent.json", 2, "absent.json"),
        ("check absent.json --mode wrap", 2, "not both"),
        ("minimise --shape 1 --mode wrap --pads 0:0", 2, "-b"),
        ("fuzz -b torch-cpo", 2, "did you mean torch-cpu"),
        ("fuzz --time soon", 2, "--time"),
        ("fuzz --cases 0", 2, "cases"),
        ("fuzz --cases many", 2, "--cases"),
        ("fuzz --tine 1s", 2, "--tine"),
        ("fizz", 2, "fizz"),
        ("replay", 2, "--builtin"),
        ("replay . -b numpy", 3, "nothing to replay"),
        ("report absent", 2, "absent"),
        ("report file", 2, "not valid JSON"),
        ("accept .", 2, "run.json"),
        ("accept . --link javascript:x", 2, "--link"),
    ],
)
def test_bad_usage_gets_one_line(tmp_path, line, status, cause):
    (tmp_path / "file").touch()
    (tmp_path / "file.py").write_text("import no_such_module")
    assert_one_line(command(tmp_path, *line.split()), status, cause)
    assert not list(tmp_path.glob("reports/*"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tool.padfuzz]\nbackend = 'numpy'", "backend: unknown field"),
        ("[tool.padfuzz]\njobs = 0", "jobs"),
        ("[tool.padfuzz]\ntime = 'soon'", "time"),
        ("[tool]\npadfuzz = 1", "[tool.padfuzz]"),
        ("[tool.padfuzz", "Expected"),
        ("a = " + "[" * 5000, ""),
    ],
    ids=range(6),
)
def test_bad_settings_get_one_line(tmp_path, text, cause):
    (tmp_path / "pyproject.toml").write_text(text)
    assert_one_line(command(tmp_path, "fuzz"), 2, "pyproject.toml", cause)


def test_settings_are_relative_to_their_file(tmp_path, monkeypatch):
    text = "[tool.padfuzz]\nbackends = 'numpy, k.py:pad'\ncorpus = 'cases'\nmax-cells = 9"
    (tmp_path / "pyproject.toml").write_text(text)
    (tmp_path / "src").mkdir()
    monkeypatch.chdir(tmp_path / "src")
    given = settings.load(tmp_path / "src")
    assert given.backends == ["numpy", f"{tmp_path / 'k.py'}:pad"]
    assert (given.corpus.resolve(), given.max_cells) == (tmp_path / "cases", 9)


def test_the_real_command_reports_in_one_line(cli):
    done = cli("check", "absent.json")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_pads_without_a_mode_name_the_missing_flag():
    with pytest.raises(BadInput, match="--torch-pad needs --mode"):
        from_flags(mode=None)
