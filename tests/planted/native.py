"""Faults of memory, alignment, threads and size: edits of the guide's C kernel, and Python ones."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.user import write_kernel

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
_STORE = "y[row * columns + column] = inside || edge ? from[clamp(j, width)] : fill;"
_START, _END = "#pragma omp parallel for\n", "    }\n}\n"
_ROW = "(row / rows * height + clamp(i, height)) * width"


class Fault(NamedTuple):
    kind: str
    words: str  # in its summary or its remarks
    old: str  # C source to replace, or "" for a kernel in Python
    new: str
    threads: int = 1


def _first(code):
    return _START, f"volatile float sink;\n{code}\n{_START}"


def _last(code):
    return _END, f"    }}\n{code}\n}}\n"


def _peek(arguments):
    view = f"np.lib.stride_tricks.as_strided(x.reshape(-1).view('u1'), {arguments})"
    return "", f"if x.size and x.flags.c_contiguous: {view}.sum()"


_CELLS, _OOB, _WRONG = "planes * height * width", "out-of-bounds", "wrong-values"
_VECTOR = "typedef float v4 __attribute__((vector_size(16))); volatile v4 v;"
_PITCHED = "x.ndim > 1 and x.shape[-2] > 1 and x.strides[-2] == 2 * x.shape[-1] * x.strides[-1]"
FAULTS = {
    "reads_before": Fault(_OOB, "reads before the start of its input", *_first("sink = x[-1];")),
    "reads_past": Fault(_OOB, "reads past the end of its input", *_first(f"sink = x[{_CELLS}];")),
    "reads_a_whole_vector": Fault(
        _OOB, "reads past", *_first(f"sink = x[{_CELLS} - 1 + (-width & 7)];")
    ),
    "edge_reads_one_too_far": Fault(
        _OOB, "reads past", "clamp(j, width)", "j < 0 ? 0 : j > width ? width : j"
    ),
    "writes_past_out": Fault(
        _OOB, "writes past the end of `out`", *_last("y[planes * rows * columns] = 0;")
    ),
    "writes_before_out": Fault(
        _OOB, "writes before the start of `out`", *_last("if (pads[0]) y[-1] = fill;")
    ),
    "writes_past_input": Fault(
        _OOB, "writes past the end of its input", *_last(f"((float *)x)[{_CELLS}] = 1;")
    ),
    "skips_the_last_cell": Fault(
        "uninitialised", "never writes", _STORE, f"if (!pads[3] || column + 1 < columns) {_STORE}"
    ),
    "skips_a_zero_fill": Fault(
        "uninitialised", "never writes", _STORE, f"if (inside || edge || fill != 0) {_STORE}"
    ),
    "sums_into_out": Fault(
        "uninitialised", "what `out` held", "column] = inside", "column] += inside"
    ),
    "aligned_load": Fault(
        "crash", "unaligned input", *_first(f"{_VECTOR} if (width >= 4) v = *(volatile v4 *)x;")
    ),
    "row_in_a_byte": Fault(_WRONG, "", "clamp(i, height))", "(uint8_t)clamp(i, height))"),
    "plane_in_a_byte": Fault(_WRONG, "", "(row / rows * height", "((uint8_t)(row / rows) * height"),
    "offset_in_16_bits": Fault(_WRONG, "", _ROW, f"(uint16_t)({_ROW})"),
    "every_eighth_width_from_71": Fault(
        _WRONG, "", *_last("if (width > 64 && width % 8 == 7) y[0] = 0;")
    ),
    "shares_a_row_pointer": Fault(
        _WRONG,
        "needs threads",
        f"const float *from = x + {_ROW};",
        # The pause lets the other thread in, even on a machine whose cores are busy.
        f"static const float *volatile from; from = x + {_ROW};"
        "int usleep(unsigned); if (!row) usleep(2000);",
        2,
    ),
    "modifies_its_input": Fault("input-modified", "", *_last("if (edge) ((float *)x)[0] = 0;")),
    "takes_strides_as_positive": Fault(
        _WRONG,
        "reversed input",
        "",
        "if min(x.strides, default=0) < 0: return pad(np.flip(x), pads, mode, value)",
    ),
    "mishandles_a_zero_stride": Fault(
        _WRONG, "broadcast input", "", "if 0 in x.strides and x.size > 1 and y.size: y.flat[-1] = 0"
    ),
    "mishandles_a_row_pitch": Fault(
        _WRONG, "offset input", "", f"if x.size and y.size and {_PITCHED}: y.flat[0] = 0"
    ),
    "peeks_past_the_end": Fault(_OOB, "reads past the end", *_peek("(x.nbytes + 1,)")),
    "peeks_before_the_start": Fault(_OOB, "reads before the start", *_peek("(2,), (-1,)")),
}


def build(folder, old="", new="", flags=()):
    """The guide's kernel with one edit. Returns the backend."""
    before, found, after = (EXAMPLES / "pad.c").read_text().rpartition(old or "#include")
    assert found
    (folder / "pad.c").write_text(before + (new or found) + after)
    shutil.copy(EXAMPLES / "kernel.py", folder)
    usual = ["-O1", "-g", "-fopenmp", "-shared", "-fPIC"]
    subprocess.run(["cc", *usual, *flags, "pad.c", "-o", "libpad.so"], cwd=folder, check=True)
    return f"{folder / 'kernel.py'}:pad"


def planted(folder, name):
    fault = FAULTS[name]
    return build(folder, fault.old, fault.new) if fault.old else write_kernel(folder, fault.new)


def flaws_of(findings, name):
    """What keeps the first finding from being the right one."""
    if not findings:
        return ["not found"]
    fault, finding = FAULTS[name], findings[0]
    checks = {
        f"a {finding.kind}": finding.kind == fault.kind,
        finding.summary: fault.words in " ".join([finding.summary, *finding.remarks]),
        finding.repro_status: finding.repro_status == "verified",
    }
    return [problem for problem, holds in checks.items() if not holds]
