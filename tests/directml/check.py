"""The last stage of the build: both wheels must compute on the DirectML device.

It adds rather than pads, so that no padding fault can pass for a broken rig.
"""

import numpy as np
import onnxruntime
import torch
import torch_directml
from onnx import TensorProto, helper

x = np.arange(1, 7, dtype=np.float32)

on_device = torch.from_numpy(x).to(torch_directml.device())
np.testing.assert_array_equal((on_device + on_device).cpu().numpy(), x + x)
print("torch-directml works on", torch_directml.device_name(0).rstrip("\0"))

graph = helper.make_graph(
    [helper.make_node("Add", ["x", "x"], ["y"])],
    "add",
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, x.shape)],
)
model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = onnxruntime.InferenceSession(
    model.SerializeToString(), options, providers=["DmlExecutionProvider"], enable_fallback=False
)
np.testing.assert_array_equal(session.run(None, {"x": x})[0], x + x)
print("onnxruntime-directml works")
