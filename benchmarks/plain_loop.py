"""The baseline: the Hypothesis test that a user would write today. Prints its counts as JSON."""

import contextlib
import json
import sys
import time

import numpy as np
import onnxruntime as ort
import torch
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from onnx import TensorProto, helper, numpy_helper

TORCH_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "edge": "replicate",
    "wrap": "circular",
}


class TimeIsUp(BaseException):
    """Not an Exception, which Hypothesis would try to shrink."""


def run_torch(x: np.ndarray, pads: list[tuple[int, int]], mode: str) -> np.ndarray:
    flat = [side for pair in pads[:1:-1] for side in pair]
    return torch.nn.functional.pad(torch.from_numpy(x), flat, TORCH_MODES[mode]).numpy()


def run_ort(x: np.ndarray, pads: list[tuple[int, int]], mode: str) -> np.ndarray:
    graph = helper.make_graph(
        [helper.make_node("Pad", ["x", "pads"], ["y"], mode=mode)],
        "pad",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array(pads, np.int64).T.ravel(), "pads")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return ort.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


def run_jax(x: np.ndarray, pads: list[tuple[int, int]], mode: str) -> np.ndarray:
    import jax.numpy as jnp

    return np.asarray(jnp.pad(x, pads, mode))


def main(seconds: float, library: str) -> None:
    runs = (run_jax,) if library == "jax" else (run_torch, run_ort)
    for run in runs:
        run(np.ones((1, 1, 2), np.float32), [(0, 0), (0, 0), (1, 1)], "edge")
    cases, geometries, wrong = set(), set(), []
    start = time.monotonic()

    @seed(0)
    @settings(
        max_examples=10**9, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.data())
    def test_pad(data: st.DataObject) -> None:
        x = data.draw(hnp.arrays(np.float32, hnp.array_shapes(min_dims=3, max_dims=5, max_side=5)))
        mode = data.draw(st.sampled_from(list(TORCH_MODES)))
        pairs = (st.tuples(*[st.integers(0, n - 1)] * 2) for n in x.shape[2:])
        pads = [(0, 0), (0, 0), *map(data.draw, pairs)]
        expected = np.pad(x, pads, mode)
        for run in runs:
            if not np.array_equal(run(x, pads, mode), expected, equal_nan=True):
                wrong.append(time.monotonic() - start)
            cases.add(hash((run.__name__, x.shape, x.tobytes(), tuple(pads), mode)))
            geometries.add((run.__name__, x.shape, tuple(pads)))
        if time.monotonic() - start > seconds:
            raise TimeIsUp

    with contextlib.suppress(TimeIsUp):
        test_pad()
    counts = {
        "compared": len(cases),
        "geometries": len(geometries),
        "first": min(wrong, default=None),
    }
    print(json.dumps({**counts, "seconds": time.monotonic() - start}))


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2])
