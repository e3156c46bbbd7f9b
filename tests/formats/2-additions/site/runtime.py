"""ONNX Runtime with two faults that no case shows. With WORSE, their wrong elements are NaN."""

import os

import numpy as np
import onnx
import onnxruntime as ort


def run(model, inputs):
    graph, options = onnx.load_from_string(model).graph, ort.SessionOptions()
    options.intra_op_num_threads = 1
    (y,) = ort.InferenceSession(model, options).run(None, inputs)
    if graph.node[-1].op_type in ("GridSample", "Mul"):
        y[..., 0] += np.nan if os.environ.get("WORSE") else 5
    return [y]
