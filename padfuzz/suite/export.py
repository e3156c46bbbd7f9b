"""Write the suite's cases as ONNX backend tests, which runtimes in any language can read."""

import hashlib
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from padfuzz.model import judge, oracle, support
from padfuzz.model.case import Case, flat_input
from padfuzz.model.errors import BadInput, PadfuzzError
from padfuzz.model.judge import Expected
from padfuzz.model.ops.interpretations import Rules
from padfuzz.model.values import Array, name_of
from padfuzz.suite import onnx_graph
from padfuzz.suite.cases import SuiteCase, load
from padfuzz_backends.adapter import Unsupported
from padfuzz_backends.contract import LAYOUTS
from padfuzz_backends.dialects import onnx_
from padfuzz_backends.dialects.onnx_model import OPSETS, element_type, newest_opset

# What the ONNX specification has. A file has no layout, so a case may have any. The runtime is
# not known, so it may convolve by Winograd's method.
CONTRACT = replace(onnx_.CONTRACT, layouts=LAYOUTS, opset=OPSETS[0], winograd=True)
# The spellings that a test has where its case names none, for `--only`.
_USUAL = {"opset": (str(OPSETS[0]),), "pads": ("constant",), "shapes": ("static",)}
AS_WRITTEN = replace(CONTRACT, options={**onnx_.SPELLINGS, **_USUAL})


class BackendTest(NamedTuple):
    name: str  # of its folder
    files: dict[str, bytes]  # by their paths in that folder


def export(folder: Path, count: int | None, wanted: Callable[[Case], bool]) -> list[Path]:
    """The folders of the first `count` tests among the wanted cases."""
    try:
        import onnx  # noqa: F401
    except ImportError:
        raise PadfuzzError("writing models needs onnx: install padfuzz's [onnx] extra") from None
    _require_empty(folder)
    cases = (one for one in load() if one.case.observe == "values" and wanted(one.case))
    written = [_write(folder, test) for test in itertools.islice(_distinct_tests(cases), count)]
    if not written:
        raise PadfuzzError("nothing was written: --only leaves no case that ONNX can express")
    return written


def _require_empty(folder: Path) -> None:
    """Refuse a folder with files, so that none is overwritten or mixed in with the tests."""
    try:
        if folder.exists() and any(folder.iterdir()):
            raise BadInput(f"{folder} is not empty; name a new folder, or empty this one")
    except OSError as error:
        raise BadInput(f"cannot write to the folder {folder}: {error.strerror}") from None


def _distinct_tests(cases: Iterator[SuiteCase]) -> Iterator[BackendTest]:
    """Cases that differ only in their layout, or in another library's spelling, are one test."""
    seen: set[bytes] = set()
    for one in cases:
        if files := _files(one.case):
            digest = hashlib.sha256(b"".join(files.values())).digest()
            if digest not in seen:
                seen.add(digest)
                yield BackendTest(f"test_{one.name}", files)


def _files(case: Case) -> dict[str, bytes]:
    """The files of a case's test: none unless ONNX can express it and gives it one result."""
    opset = int(dict(case.options).get("opset", CONTRACT.opset))
    contract = replace(CONTRACT, options={"opset": (str(opset),)})
    if opset > newest_opset() or support.outside(case, contract):
        return {}
    if not support.obligation(case, contract):
        return {}
    try:
        graph = onnx_graph.graph(case)
    except Unsupported:
        return {}
    outputs = _only_result(case, support.rules(case, contract))
    if not outputs:
        return {}
    # ONNX's usual relative tolerance would pass a neighbouring cell of a long ramp.
    tolerance = {"rtol": 0, "atol": outputs[0].slack or 0}
    files = {"model.onnx": graph.model, "data.json": json.dumps(tolerance).encode()}
    inputs = {"x": flat_input(case).reshape(case.shape), **graph.feeds}
    for at, (name, array) in enumerate(inputs.items()):
        files[f"test_data_set_0/input_{at}.pb"] = _tensor(name, array)
    for at, output in enumerate(outputs):
        files[f"test_data_set_0/output_{at}.pb"] = _tensor(output.name, output.cells)
    return files


def _only_result(case: Case, rules: Rules) -> Sequence[Expected]:
    """The expected outputs: none if several results are right, or a cell may hold anything."""
    first, *others = itertools.islice(oracle.readings(case, rules=rules), 2)
    outputs = list(judge.outputs(case, first, rules))
    if others or any(output.free is not None and output.free.any() for output in outputs):
        return []
    return outputs


def _tensor(name: str, array: Array) -> bytes:
    """A TensorProto, built from bytes since older onnx takes no arrays of bfloat16 or float8."""
    import onnx

    kind = element_type(name_of(array.dtype))
    tensor = onnx.TensorProto(name=name, data_type=kind, dims=array.shape, raw_data=array.tobytes())
    return bytes(tensor.SerializeToString())


def _write(folder: Path, test: BackendTest) -> Path:
    own = folder / test.name
    try:
        (own / "test_data_set_0").mkdir(parents=True)
        for name, content in test.files.items():
            with (own / name).open("xb") as file:
                file.write(content)
    except OSError as error:
        raise PadfuzzError(f"cannot write {own}: {error.strerror}") from None
    return own
