"""The host side of the project's WGSL kernel. Users' shaders get the same bindings."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from ..contract import MODES
from .geometry import output_shape

WORKGROUP = 64
_MAX_GROUPS = 65535


def parameters(
    shape: Sequence[int], pads: Sequence[Sequence[int]], mode: str, fill: np.ndarray[Any, Any]
) -> np.ndarray[Any, Any]:
    """The words of the shader's Params struct."""
    out = output_shape(shape, pads, mode)
    head = [len(shape), MODES.index(mode), int(np.prod(out, dtype=np.int64)), fill.itemsize]
    fill_words = np.frombuffer(fill.tobytes().ljust(16, b"\0"), np.int32).tolist()
    # A runtime-sized array must hold at least one element, even at rank 0.
    axes = [(n, size, *pair) for n, size, pair in zip(shape, out, pads)] or [(1, 1, 0, 0)]
    return np.array(head + fill_words + [word for axis in axes for word in axis], np.int32)


def workgroups(invocations: int) -> tuple[int, int]:
    """A grid that covers `invocations` within the limit on each dimension."""
    groups = max(1, -(-invocations // WORKGROUP))
    rows = -(-groups // _MAX_GROUPS)
    return -(-groups // rows), rows


@functools.lru_cache(maxsize=None)
def device() -> Any:
    import wgpu

    adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
    return adapter.request_device_sync()


def device_name() -> str:
    info = device().adapter.info
    return f"{info['device']} ({info['backend_type']}, {info['adapter_type']})"


@functools.lru_cache(maxsize=None)
def _pipeline() -> Any:
    code = Path(__file__).with_name("pad.wgsl").read_text(encoding="utf-8")
    compute = {"module": device().create_shader_module(code=code), "entry_point": "main"}
    return device().create_compute_pipeline(layout="auto", compute=compute)


def pad(
    x: Any, pads: Sequence[Sequence[int]], mode: str = "constant", value: Any = 0
) -> np.ndarray[Any, Any]:
    """Pad on the GPU, with the same arguments and readings as the CPU kernel."""
    shape = output_shape(x.shape, pads, mode)
    count = int(np.prod(shape, dtype=np.int64))
    if count == 0:
        return np.zeros(shape, x.dtype)
    gpu = device()
    words = -(-count * x.itemsize // 4)
    if max(x.nbytes, 4 * words) > gpu.limits["max-storage-buffer-binding-size"]:
        raise NotImplementedError("the tensor is larger than the device can bind")
    # Bindings are whole words, and binding an empty buffer aborts the process.
    data = x.tobytes().ljust(max(4, -(-x.nbytes // 4) * 4), b"\0")
    params = parameters(x.shape, pads, mode, np.array(value, x.dtype))
    buffers = [
        gpu.create_buffer_with_data(data=data, usage="STORAGE"),
        gpu.create_buffer(size=4 * words, usage="STORAGE|COPY_SRC"),
        gpu.create_buffer_with_data(data=params, usage="STORAGE"),
    ]
    entries = [{"binding": i, "resource": {"buffer": buffer}} for i, buffer in enumerate(buffers)]
    group = gpu.create_bind_group(layout=_pipeline().get_bind_group_layout(0), entries=entries)
    encoder = gpu.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(_pipeline())
    compute.set_bind_group(0, group)
    compute.dispatch_workgroups(*workgroups(words))
    compute.end()
    gpu.queue.submit([encoder.finish()])
    return np.frombuffer(gpu.queue.read_buffer(buffers[1]), x.dtype, count).reshape(shape)
