"""Models that people ship, by name, and the forms that ONNX Runtime's tools give them."""

import numpy as np
import onnx
import onnxruntime as ort
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from safetensors.torch import load_file


def piper():
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return hf_hub_download("rhasspy/piper-voices", voice)


def kokoro():
    return hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx")


class ResNet18(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def normed(self, x, conv, norm, stride):
        w = self.w[f"{conv}.weight"]
        parts = (self.w[f"{norm}.{k}"] for k in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, w, None, stride, w.shape[-1] // 2), *parts)

    def forward(self, x):
        x = F.max_pool2d(self.normed(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for name in (f"layer{layer}.{block}." for layer in (1, 2, 3, 4) for block in (0, 1)):
            narrows = f"{name}downsample.0.weight" in self.w
            y = self.normed(x, name + "conv1", name + "bn1", 1 + narrows).relu()
            if narrows:
                x = self.normed(x, name + "downsample.0", name + "downsample.1", 2)
            x = (self.normed(y, name + "conv2", name + "bn2", 1) + x).relu()
        return F.linear(
            F.adaptive_avg_pool2d(x, 1).flatten(1), self.w["fc.weight"], self.w["fc.bias"]
        )


class _Images(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = list(np.random.default_rng(0).standard_normal((2, 1, 3, 224, 224), np.float32))

    def get_next(self):
        return {"image": self.left.pop()} if self.left else None


def resnets(folder):
    """Writes float.onnx, qdq.onnx, qoperator.onnx, dynamic.onnx and optimised.onnx."""
    plain = folder / "float.onnx"
    torch.onnx.export(
        ResNet18(),
        (torch.ones(1, 3, 224, 224),),
        plain,
        input_names=["image"],
        dynamic_axes={"image": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    onnx.checker.check_model(plain)
    forms, kinds = quantization.QuantFormat, quantization.QuantType
    quantization.quantize_static(plain, folder / "qdq.onnx", _Images(), forms.QDQ, per_channel=True)
    quantization.quantize_static(
        plain, folder / "qoperator.onnx", _Images(), forms.QOperator, activation_type=kinds.QUInt8
    )
    quantization.quantize_dynamic(plain, folder / "dynamic.onnx", weight_type=kinds.QUInt8)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    ort.InferenceSession(plain, options, providers=["CPUExecutionProvider"])
