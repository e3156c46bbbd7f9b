"""Small ONNX models, written as text. A constant given as `?` gets random values."""

import math
import re

import numpy as np
import pytest

onnx = pytest.importorskip("onnx", reason="backend unavailable: onnx")

Y = "(float[?, ?, ?, ?] y)"
BORDER = "int64[8] p = {0, 0, 1, 1, 0, 0, 1, 1}"
SAME = "kernel_shape = [3, 3], pads = [1, 1, 1, 1]"
CEIL = "kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1"
_LINEAR = "float s = {0.037}, uint8 z = {114}, float t = {0.21}, uint8 u = {97}"


def save(folder, graph, opset=19, name="model"):
    rng = np.random.default_rng(0)

    def weights(match):
        count = math.prod(map(int, match[2].split(",")))
        low = 0 if match[1] == "uint8" else -9
        cells = rng.integers(low, 9, count) if "int" in match[1] else rng.standard_normal(count)
        return f"{match[1]}[{match[2]}] {match[3]} = {{{', '.join(map(str, cells.tolist()))}}}"

    imports = f'"" : {opset}, "my" : 1, "com.microsoft" : 1'
    text = re.sub(r"(\w+)\[([\d, ]+)\] (\w+) = \?", weights, graph)
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]> model {text}")
    onnx.save(model, folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


# Right on ONNX Runtime and on OpenVINO. Each has its opset, and the operators of its sites.
RIGHT = {
    "int8_weights": (
        f"""(float[1, 3, 9, 9] x) => (uint8[?, ?, ?, ?] y)
        <{_LINEAR}, int8[8, 3, 3, 3] w = ?, int8 none = {{0}}, int32[8] b = ?>
        {{ q = QuantizeLinear (x, s, z)
           y = QLinearConv <{SAME}> (q, s, z, w, s, none, t, u, b) }}""",
        17,
        ["QLinearConv"],
    ),
    "audio": (
        """(float[1, 1, n] x) => (float[?, ?, ?] y) <int64[6] p = {0, 0, 200, 0, 0, 200}>
        { y = Pad <mode = "reflect"> (x, p) }""",
        17,
        ["Pad"],
    ),
    "generator": (
        f"""(float[n, 4, 9, 9] x) => {Y} <{_LINEAR}, {BORDER}, int8[3, 4, 3, 3] w = ?,
          float[3] each = {{0.1, 0.2, 0.3}}, int8[3] none = {{0, 0, 0}}, int32[3] b = ?,
          float[3] sums = {{0.0037, 0.0074, 0.0111}}> {{
          q = QuantizeLinear (x, s, z)    a = DequantizeLinear (q, s, z)
          r = Pad <mode = "reflect"> (a, p)
          q2 = QuantizeLinear (r, s, z)   a2 = DequantizeLinear (q2, s, z)
          k = DequantizeLinear <axis = 0> (w, each, none)
          bias = DequantizeLinear <axis = 0> (b, sums)
          c = Conv (a2, k, bias)          q3 = QuantizeLinear (c, t, u)
          y = DequantizeLinear (q3, t, u) }}""",
        17,
        ["Pad"],
    ),
    "dynamic": (
        f"""(float[1, 3, 9, 9] x) => {Y} <uint8[4, 3, 3, 3] w = ?, uint8 mid = {{4}}> {{
          q, s, z = DynamicQuantizeLinear (x)   c = ConvInteger <{SAME}> (q, w, z, mid)
          f = Cast <to = 1> (c)                 y = Mul (f, s) }}""",
        17,
        ["ConvInteger"],
    ),
    "fused": (
        f"""(float[1, 3, 9, 9] x) => {Y} <float[4, 3, 3, 3] w = ?, float[4] b = ?> {{
          c = com.microsoft.FusedConv <{SAME}, activation = "Relu"> (x, w, b)
          y = AveragePool <{SAME}, strides = [2, 2]> (c) }}""",
        17,
        ["FusedConv", "AveragePool"],
    ),
    "sampled": (
        f"""(float[1, 2, 5, 6] x, float[1, 4, 4, 2] grid) => {Y}
        {{ y = GridSample <padding_mode = "border"> (x, grid) }}""",
        17,
        ["GridSample"],
    ),
    "open_channels": (
        f"""(float[n, c, h, w] x) => {Y} <float[4, 3, 3, 3] k = ?>
        {{ y = Conv <{SAME}, strides = [2, 2]> (x, k) }}""",
        17,
        ["Conv"],
    ),
}
# Right on ONNX Runtime, which alone has some of their operators.
RIGHT_ON_ONNXRUNTIME = {
    "centre": (
        f"""(float[1, 1, 4, 4] x) => {Y} <{BORDER}, int64[4] s = {{1, 1, 9, 3}}>
        {{ a = Pad (x, p)   y = CenterCropPad (a, s) }}""",
        19,
        ["Pad", "CenterCropPad"],
    ),
    "channels_last": (
        f"""(uint8[1, 7, 9, 3] x) => (uint8[?, ?, ?, ?] y)
        <{_LINEAR}, int8[4, 3, 3, 3] w = ?, int8 none = {{0}}> {{
          c = com.microsoft.QLinearConv <{SAME}, channels_last = 1> (x, s, z, w, s, none, t, u)
          m = com.microsoft.NhwcMaxPool <{SAME}> (c)
          y = com.microsoft.QLinearAveragePool <{SAME}, channels_last = 1> (m, t, u, t, z) }}""",
        17,
        ["QLinearConv", "NhwcMaxPool", "QLinearAveragePool"],
    ),
    "after_stft": (
        """(float[1, n, 1] x) => (float[?, ?, ?, ?] y)
        <int64 hop = {100}, int64 frame = {400}, int64[8] p = {0, 2, 0, 0, 0, 2, 0, 0}>
        { f = STFT (x, hop, "", frame)   y = Pad <mode = "reflect"> (f, p) }""",
        17,
        ["Pad"],
    ),
    "sized_by_data": (
        """(float[40] x) => (float[?, ?, ?] y) <int64[1] first = {0}> {
          at = NonZero (x)   f = Cast <to = 1> (at)   u = Unsqueeze (f, first)
          y = MaxPool <kernel_shape = [3], strides = [3], pads = [1, 1]> (u) }""",
        17,
        ["MaxPool"],
    ),
    "deformed": (
        f"""(float[1, 2, 5, 5] x, float[1, 18, 5, 5] offsets) => {Y} <float[2, 2, 3, 3] w = ?>
        {{ y = DeformConv <{SAME}> (x, w, offsets) }}""",
        19,
        ["DeformConv"],
    ),
}
_CONV = (
    f"<float[16, 3, 3, 3] w = ?, float[16, 4, 3, 3] u = ?, {BORDER}> {{ c = Conv <{SAME}> (x, w)"
)
# Each goes wrong on OpenVINO when it is run whole, at the site that makes `y`.
WRONG_ON_OPENVINO = {
    "open_batch": (
        f"""(float[n, 3, 32, 32] x) => {Y} {_CONV}
        y = ConvTranspose <strides = [2, 2], auto_pad = "SAME_UPPER"> (c, u) }}""",
        17,
    ),
    "odd_size": (f"(float[1, 3, h, w] x) => {Y} {_CONV} y = MaxPool <{CEIL}> (c) }}", 22),
    "disagree": (f"(float[1, 3, 65, 65] x) => {Y} {_CONV} y = MaxPool <{CEIL}> (c) }}", 17),
    "cannot_load": (
        f'(float[1, 3, 16, 16] x) => {Y} {_CONV} y = Pad <mode = "wrap"> (c, p) }}',
        19,
    ),
    "column_major": (
        f"""(float[1, 2, 8, 8] x) => (float[?, ?, ?, ?] y, int64[?, ?, ?, ?] at)
        {{ y, at = MaxPool <{SAME}, storage_order = 1> (x) }}""",
        17,
    ),
}
