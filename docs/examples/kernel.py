import ctypes
from pathlib import Path

import numpy as np

library = ctypes.CDLL(str(Path(__file__).with_name("libpad.so")))
pointer, size = ctypes.c_void_p, ctypes.c_int64
library.pad.argtypes = [pointer, pointer, size, size, size, pointer, ctypes.c_int, ctypes.c_float]


def pad(x, pads, mode, value, out):
    n, c, height, width = x.shape
    sides = np.array(pads[2:], np.int64)
    sizes = n * c, height, width
    library.pad(x.ctypes.data, out.ctypes.data, *sizes, sides.ctypes.data, mode == "edge", value)
    return out


pad.supports = {
    "modes": ["constant", "edge"],
    "dtypes": ["float32"],
    "ranks": [4],
    "axes": [-2, -1],
    "layouts": ["contiguous", "unaligned"],
    "classes": ["ordinary"],
    "empty": False,
}
