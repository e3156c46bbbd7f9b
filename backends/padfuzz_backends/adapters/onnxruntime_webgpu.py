"""ONNX Runtime's WebGPU provider, which comes as a plug-in library."""

from __future__ import annotations

import importlib.metadata
from dataclasses import replace

from ..adapter import About, Unavailable
from ..dialects import onnx_
from .onnxruntime_ import NO_CPU_FALLBACK, Device

_KERNEL = (
    "https://github.com/microsoft/onnxruntime/blob/main/onnxruntime/core/providers/webgpu/"
    "tensor/pad.cc"
)
# The switch matters only where there is no GPU. A plug-in may be registered only once.
_IMPORTS = """\
import os, onnxruntime as ort, onnxruntime_ep_webgpu as plugin
os.environ.setdefault('ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER', '1')
if plugin.get_ep_name() not in ort.get_available_providers(): \
ort.register_execution_provider_library('webgpu', plugin.get_library_path())"""
_DEVICES = "[d for d in ort.get_ep_devices() if d.ep_name == plugin.get_ep_name()][:1]"


class WebGpu(Device):
    provider = "WebGpuExecutionProvider"
    imports = _IMPORTS
    contract = replace(
        Device.contract, source=f"{onnx_.CONTRACT.source} and {_KERNEL}", pace="medium", timeout=30
    )

    def open(self) -> About:
        import onnxruntime as ort

        exec(_IMPORTS, {})
        devices = [d.device for d in ort.get_ep_devices() if d.ep_name == self.provider]
        if not devices:
            raise Unavailable("the WebGPU plug-in sees no device")
        about = super().open()
        software = devices[0].type == ort.OrtHardwareDeviceType.CPU
        name = "software adapter" if software else f"{devices[0].vendor} GPU"
        return replace(
            about,
            version=importlib.metadata.version("onnxruntime-ep-webgpu"),
            device=f"webgpu ({name}, onnxruntime {about.version})",
            library="onnxruntime-ep-webgpu",
            companions={**about.companions, "onnxruntime": about.version},
        )

    def create_source(self, model: str) -> str:
        return (
            f"{NO_CPU_FALLBACK}\n"
            f"options.add_provider_for_devices({_DEVICES}, dict())\n"
            f"session = ort.InferenceSession({model}, options, enable_fallback=0)"
        )
