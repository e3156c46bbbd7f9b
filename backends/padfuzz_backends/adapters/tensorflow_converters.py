"""TensorFlow's source, converted to ONNX by tf2onnx and to LiteRT by TensorFlow itself."""

from __future__ import annotations

import importlib.metadata
from dataclasses import replace

from ..adapter import About, Job, Script, Step, Unsupported
from ..contract import limit, ranks_from
from ..dialects import tensorflow_, tflite
from ..dialects.tensorflow_ import POOLS, WINDOWS, TensorflowProgram
from ..source import imported
from . import litert, runtimes
from .converter import Converter
from .dtypes import PLAIN_DTYPES

_CONTRACT = replace(tensorflow_.CONTRACT, dtypes=PLAIN_DTYPES, converts="TensorFlow")
_BUILTINS = "https://www.tensorflow.org/mlir/tfl_ops"


class _OfTensorFlow(Converter):
    imports: str
    convert: str  # source that gets `model` from the tf.function `f`

    def script(self, job: Job) -> Script:
        program = TensorflowProgram(job)
        call = f"f = {program.traced()}\n{self.convert}"
        return Script(self.imports, call, channels_last=program.channels_last)

    def unconverted(self, job: Job) -> str:
        """A converter relies on the shape that TensorFlow infers, so that must be right too."""
        return (
            f"f = {TensorflowProgram(job).traced()}\ny = np.asarray(f(x))\n"
            "f.get_concrete_function().output_shapes.assert_is_compatible_with(y.shape)"
        )


class Tf2Onnx(_OfTensorFlow):
    # The runtimes pad no scalar.
    contract = replace(_CONTRACT, min_rank=1, runtimes=runtimes.ONNX)
    imports = f"{tensorflow_.imports()}\nimport tf2onnx"
    convert = "model = tf2onnx.convert.from_function(f, f.input_signature)[0].SerializeToString()"

    def open(self) -> About:
        scope = imported(self.imports)
        self.declines, versions = runtimes.open_onnx()
        versions["tensorflow"] = scope["tf"].__version__
        return About(scope["tf2onnx"].__version__, "cpu", "tf2onnx", companions=versions)

    def converted(self, job: Job, runtime: str) -> str:
        return runtimes.on_onnx(runtime, job, "model")

    def own(self, job: Job, runtime: str) -> str:
        model = repr(runtimes.own_onnx(job))
        if not TensorflowProgram(job).channels_last:
            return runtimes.on_onnx(runtime, job, model)
        run = runtimes.on_onnx(runtime, job, model, "np.moveaxis(x, -1, 1)")
        return f"{run}\ny = np.moveaxis(y, 1, -1)"


class TfLite(_OfTensorFlow):
    contract = replace(
        _CONTRACT,
        source=f"{_CONTRACT.source} and {_BUILTINS}",
        # By default it converts only what LiteRT has a built-in operator for.
        dtypes=("float32", "float64", "int32", "int64", "int8", "uint8", "bool"),
        gaps={"constant": ("int8",), "reflect": ("bool",), "symmetric": ("bool",)},
        takes={**dict.fromkeys(WINDOWS, ("float32",)), "relu": ("float32", "int32", "int64")},
        lacks=(
            *_CONTRACT.lacks,
            limit([op for op in _CONTRACT.ops if op != "cast"], _BUILTINS, dtype="float64"),
            limit(["pad"], _BUILTINS, mode="constant", dtype="uint8", fill=False),
            limit(["pad"], _BUILTINS, mode="constant", rank=ranks_from(6)),
            limit(POOLS, _BUILTINS, spatial=3),
            limit(["max-pool", "conv-transpose"], _BUILTINS, auto_pad="NOTSET", padded=True),
            limit(["conv-transpose"], _BUILTINS, dilated=True),
        ),
        empty=False,  # LiteRT's get_tensor refuses the empty output of a converted model
        runtimes=tuple(litert.RUNTIMES),
    )
    imports = f"{tensorflow_.imports()}\n{litert.IMPORTS}"
    convert = (
        "model = tf.lite.TFLiteConverter.from_concrete_functions([f.get_concrete_function()], f)"
        ".convert()"
    )

    def open(self) -> About:
        version = imported(self.imports)["tf"].__version__
        runtime = {"ai-edge-litert": importlib.metadata.version("ai-edge-litert")}
        return About(version, "cpu", "TensorFlow", companions=runtime)

    def converted(self, job: Job, runtime: str) -> str:
        return litert.run(litert.RUNTIMES[runtime])

    def own(self, job: Job, runtime: str) -> str:
        if not all(_is_built_in(step) for step in job.ops if "kernel" in step):
            raise Unsupported("LiteRT has no one operator for this window")
        model = tflite.TfliteModel(job)
        return "\n".join([tflite.HELPERS, model.source, litert.run(litert.RUNTIMES[runtime])])


def _is_built_in(window: Step) -> bool:
    undilated = window["op"] == "conv" or max(window["dilations"]) == 1
    return len(window["kernel"]) == 2 and undilated and not any(map(any, window["pads"]))
