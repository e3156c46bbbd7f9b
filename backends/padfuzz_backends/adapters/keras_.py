"""Keras's layers, on its TensorFlow, JAX and torch engines."""

from __future__ import annotations

import contextlib
import importlib.metadata
import importlib.util
import sys
from dataclasses import replace

from ..adapter import About, Adapter, Job, Script
from ..dialects import keras_
from ..dialects.channels_last import known_sizes
from ..dialects.tensorflow_ import ON_CPU, has_onednn, settings, undilated
from ..source import imported

_ENGINES = {
    "tensorflow": {"TF_ENABLE_ONEDNN_OPTS": "1"},
    "jax": {"JAX_PLATFORMS": "cpu"},
    "torch": {"KERAS_TORCH_DEVICE": "cpu"},
}
_WIDE = ("float64", "int64", "uint64", "complex128")  # narrowed, but in Keras's x64 mode
_IMPORTS = """\
import keras; from keras import layers, ops
keras.config.disable_traceback_filtering()  # it rewords errors"""


class Keras(Adapter):
    contract = keras_.CONTRACT

    def open(self) -> About:
        usual, *others = self.contract.options["engine"]
        engine = self.loading.get("engine", usual)
        chosen = settings(KERAS_BACKEND=engine, KERAS_X64_MODE="explicit_x64", **_ENGINES[engine])
        if engine == "tensorflow":
            chosen += f"\n{ON_CPU}"
        self.imports = f"{chosen}\n{_IMPORTS}"
        keras = imported(self.imports)["keras"]
        may_refuse = self.contract.may_refuse
        if engine == "tensorflow":
            self.declines = (sys.modules["tensorflow"].errors.UnimplementedError,)
            if not has_onednn():
                may_refuse = (*may_refuse, *undilated(engine=keras_.ON_TENSORFLOW))
        engines = (usual, *filter(importlib.util.find_spec, others))
        narrowed = () if hasattr(keras.config, "x64_mode") else _WIDE
        self.contract = replace(
            self.contract,
            dtypes=tuple(dtype for dtype in self.contract.dtypes if dtype not in narrowed),
            options={**self.contract.options, "engine": engines},
            may_refuse=may_refuse,
        )
        versions = {name: _version(name) for name in engines}
        return About(keras.__version__, "cpu", "Keras", companions=versions)

    def script(self, job: Job) -> Script:
        program = keras_.KerasProgram(job)
        if job.observe == "shape":
            t = f"keras.Input(batch_shape={program.shape}, dtype={job.dtype!r})"
            run = known_sizes(f"{program.body}.shape")
        else:
            t = f"ops.convert_to_tensor(x, {job.dtype!r})"
            run = f"y = ops.convert_to_numpy({program.body})"
        return Script(self.imports, run, load=f"t = {t}", channels_last=program.channels_last)


def _version(module: str) -> str:
    """Return a package's version without importing it. TensorFlow comes under several names."""
    for name in (module, f"{module}-cpu"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(name)
    return "unknown"
