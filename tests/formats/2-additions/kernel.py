import numpy as np

import padfuzz


def pad(x, pads, mode, value):
    y = np.array(padfuzz.pad(x, pads, mode, value))
    if mode == "wrap" and y.size and np.any(pads):
        y.flat[-1] = 99
    return y


pad.supports = {"dtypes": ["float32"], "classes": ["ordinary"], "modes": ["edge", "wrap"]}
