"""A user's WGSL shader, bound as docs/shaders.md describes."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from ..adapter import About, Adapter, BadBackend, Job, Script, Unsupported
from ..contract import MODES, Contract
from ..kernels import gpu
from ..kernels.geometry import output_shape
from .user_version import digest

_SETUP = """\
gpu = wgpu.gpu.request_adapter_sync(power_preference="high-performance").request_device_sync()
layout = gpu.create_bind_group_layout(entries=[dict(binding=i, visibility="COMPUTE", \
buffer=dict(type="storage" if i == 1 else "read-only-storage")) for i in range(3)])
shader = gpu.create_shader_module(code=open({path!a}, encoding="utf-8-sig").read())
pipeline = gpu.create_compute_pipeline(compute=dict(module=shader, entry_point="main"), \
layout=gpu.create_pipeline_layout(bind_group_layouts=[layout]))"""

# The output starts as uninitialised host memory, so cells that the shader skips show.
_CALL = """\
buffers = [gpu.create_buffer_with_data(data=data, usage="STORAGE|COPY_SRC") \
for data in (x.tobytes() or bytes(4), np.empty({count}, np.float32), {params})]
group = gpu.create_bind_group(layout=layout, \
entries=[dict(binding=i, resource=dict(buffer=b)) for i, b in enumerate(buffers)])
encoder = gpu.create_command_encoder(); run = encoder.begin_compute_pass()
run.set_pipeline(pipeline); run.set_bind_group(0, group); run.dispatch_workgroups(*{groups})
run.end(); gpu.queue.submit([encoder.finish()])
y = np.frombuffer(gpu.queue.read_buffer(buffers[1]), np.float32).reshape({shape})"""


class Shader(Adapter):
    def __init__(self, path: str) -> None:
        self.path = path
        self.setup = _SETUP.format(path=path)

    def open(self) -> About:
        import wgpu

        device = gpu.device_name()
        try:
            code = Path(self.path).read_text(encoding="utf-8-sig")
            exec(self.setup, {"wgpu": wgpu})
        except (wgpu.GPUError, UnicodeDecodeError) as error:
            raise BadBackend("does not compile:", str(error).strip()) from None
        # A shader cannot refuse, so it declares what it handles in comments.
        modes = _declared(code, "modes", MODES)
        self._takes = _declared(code, "pads", ("positive", "negative"))
        source = "padfuzz's rules for shaders (docs/shaders.md)"
        # WGSL may drop a zero's sign, flush subnormals and assume that all numbers are finite.
        self.contract = Contract(
            source, modes, ("float32",), layouts=("contiguous",), timeout=10, plain_floats=True
        )
        return About(digest(self.path), device, Path(self.path).name)

    def script(self, job: Job) -> Script:
        if "negative" not in self._takes and any(min(pair) < 0 for pair in job.pads):
            raise Unsupported("the shader declares no negative pads")
        try:
            shape = output_shape(job.shape, job.pads, job.mode)
        except ValueError as why:
            raise Unsupported(f"the host never dispatches this: {why}") from None
        if 0 in shape:
            raise Unsupported("the host never dispatches an empty output")
        params = gpu.parameters(job.shape, job.pads, job.mode, np.array(job.value, np.float32))
        count = math.prod(shape)
        args = {"count": count, "params": params, "groups": gpu.workgroups(count), "shape": shape}
        note = f"main() with mode {job.mode}, pads {list(job.pads)}"
        return Script("import wgpu", _CALL, args, setup=self.setup, note=note)


def _declared(code: str, what: str, known: tuple[str, ...]) -> tuple[str, ...]:
    line = re.search(rf"^\s*//\s*padfuzz {what}:(.*)$", code, re.MULTILINE)
    words = tuple(line[1].replace(",", " ").lower().split()) if line else known
    if not words or not set(words) <= set(known):
        raise BadBackend(f"'// padfuzz {what}:' takes some of {', '.join(known)}")
    return words
