"""The baseline: the Hypothesis test that a user writes today, on torch and ONNX Runtime.

`python plain_loop.py SECONDS pads|windows [FILE]` prints its counts as JSON, and pickles its
failing examples to FILE. Its imports count towards its time, as padfuzz's do.
A refusal counts as a comparison, in its favour.
"""

import contextlib
import json
import os
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

DTYPES = ["float32", "float64", "float16", "int32", "int64", "uint8"]
TORCH_MODES = {"edge": "replicate", "wrap": "circular"}


@st.composite
def pads(draw: Any) -> tuple[Any, ...]:
    dtype = np.dtype(draw(st.sampled_from(DTYPES)))
    x = draw(hnp.arrays(dtype, hnp.array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=6)))
    widths = [(draw(st.integers(0, 8)), draw(st.integers(0, 8))) for _ in x.shape]
    mode = draw(st.sampled_from(("constant", "reflect", "edge", "wrap")))
    return x, widths, mode, draw(hnp.from_dtype(dtype)).item()


@st.composite
def windows(draw: Any) -> tuple[Any, ...]:
    sizes = draw(st.tuples(st.integers(1, 2), st.integers(1, 4), *[st.integers(3, 8)] * 2))
    x = draw(hnp.arrays(np.float32, sizes, elements=st.integers(-15, 15)))
    kernel, strides = (draw(st.tuples(*[st.integers(1, 3)] * 2)) for _ in range(2))
    widths = [(draw(st.integers(0, k // 2)),) * 2 for k in kernel]
    op = draw(st.sampled_from(("Conv", "MaxPool", "AveragePool")))
    w = draw(hnp.arrays(np.float32, (2, sizes[1], *kernel), elements=st.integers(-4, 4)))
    return x, widths, op, w, strides


def pad_by_numpy(x: Any, widths: Any, mode: str, value: Any) -> Any:
    return np.pad(x, widths, mode, **({"constant_values": value} if mode == "constant" else {}))


def pad_by_torch(x: Any, widths: Any, mode: str, value: Any) -> Any:
    import torch

    flat, fill = [p for pair in widths[::-1] for p in pair], value if mode == "constant" else None
    batch = torch.from_numpy(x)[None]
    return torch.nn.functional.pad(batch, flat, TORCH_MODES.get(mode, mode), fill)[0].numpy()


def pad_by_ort(x: Any, widths: Any, mode: str, value: Any) -> Any:
    feed = {"x": x, "p": np.array(widths).T.ravel(), "v": np.array(value, x.dtype)}
    return run_node("Pad", feed, mode=mode)


def window_by_numpy(x: Any, widths: Any, op: str, w: Any, strides: Any) -> Any:
    padded = np.pad(x, [(0, 0), (0, 0), *widths], constant_values=-np.inf if op == "MaxPool" else 0)
    views = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (2, 3))
    views = views[:, :, :: strides[0], :: strides[1]]
    if op == "Conv":
        return np.einsum("nchwij,fcij->nfhw", views, w)
    return views.max((4, 5)) if op == "MaxPool" else views.mean((4, 5))


def window_by_torch(x: Any, widths: Any, op: str, w: Any, strides: Any) -> Any:
    import torch

    f = torch.nn.functional
    call = {"Conv": f.conv2d, "MaxPool": f.max_pool2d, "AveragePool": f.avg_pool2d}[op]
    second = torch.from_numpy(w) if op == "Conv" else w.shape[2:]
    return call(torch.from_numpy(x), second, stride=strides, padding=[b for b, _ in widths]).numpy()


def window_by_ort(x: Any, widths: Any, op: str, w: Any, strides: Any) -> Any:
    more = {"count_include_pad": 1} if op == "AveragePool" else {}
    window = {"kernel_shape": w.shape[2:], "strides": strides, "pads": [b for b, _ in widths] * 2}
    return run_node(op, {"x": x, "w": w} if op == "Conv" else {"x": x}, **window, **more)


def run_node(op: str, feed: dict[str, Any], **attributes: Any) -> Any:
    import onnxruntime as ort
    from onnx import helper

    def info(name: str, like: Any, shape: Any) -> Any:
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(like.dtype), shape
        )

    node = helper.make_node(op, list(feed), ["y"], **attributes)
    inputs = [info(name, array, array.shape) for name, array in feed.items()]
    graph = helper.make_graph([node], "test", inputs, [info("y", feed["x"], None)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return ort.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]


def main(
    seconds: float, strategy: Any, reference: Any, libraries: Sequence[Callable[..., Any]]
) -> None:
    start, compared, geometries, rounds = time.monotonic(), 0, set(), 0
    failures = []

    def check(case: tuple[Any, ...]) -> None:
        nonlocal compared
        for library in libraries:
            agrees = False
            with contextlib.suppress(Exception):
                wanted = reference(*case)
                agrees = np.array_equal(library(*case), wanted, equal_nan=True)
            if not agrees:
                failures.append((library.__name__, case))
            compared += 1
            geometries.add((library, case[0].shape, tuple(case[1])))

    quiet = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
    while time.monotonic() < start + seconds:
        rounds += 1
        seed(rounds)(
            settings(max_examples=200, **quiet)(given(strategy)(lambda case: check(case)))
        )()
    counts = {"compared": compared, "geometries": len(geometries)}
    print(json.dumps({**counts, "seconds": time.monotonic() - start}))
    if sys.argv[3:]:
        Path(sys.argv[3]).write_bytes(pickle.dumps(failures))


KINDS = {
    "pads": (pads(), pad_by_numpy, (pad_by_torch, pad_by_ort)),
    "windows": (windows(), window_by_numpy, (window_by_torch, window_by_ort)),
}
if __name__ == "__main__":
    main(float(sys.argv[1]), *KINDS[sys.argv[2]])
