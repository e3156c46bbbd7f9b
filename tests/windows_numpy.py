"""NumPy 1 on Windows, simulated: an integer array whose dtype nobody named is int32."""

import functools

import numpy as np

# The functions that make an array of Python's integers, with the position of their `dtype`.
MAKERS = {"arange": 3, "array": 1, "asarray": 1, "full": 2, "prod": 2, "indices": 1, "cumsum": 2}


def simulate():
    """For a process of its own, since padfuzz caches arrays."""
    for name, position in MAKERS.items():
        setattr(np, name, _narrowing(getattr(np, name), position))
    # It makes an array of a Python integer too, which would widen the result.
    append = np.append
    np.append = lambda array, values, axis=None: append(array, np.asarray(values), axis)


def _narrowing(function, position):
    @functools.wraps(function)
    def call(*args, **keywords):
        result = function(*args, **keywords)
        dtype = args[position] if len(args) > position else keywords.get("dtype")
        defaulted = dtype is int or (dtype is None and _only_python_numbers(args))
        if not defaulted or getattr(result, "dtype", None) != np.int64:
            return result
        narrow = result.astype(np.int32)
        # Windows takes int64 for a number that is given and does not fit, but a product overflows.
        return (
            narrow
            if function.__name__ in ("prod", "cumsum") or (narrow == result).all()
            else result
        )

    return call


def _only_python_numbers(value):
    if isinstance(value, list | tuple | range):
        return all(map(_only_python_numbers, value))
    return isinstance(value, int)
