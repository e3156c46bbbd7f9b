"""Sets of dtypes that several libraries have."""

from ..contract import DTYPES, ML_DTYPES

REAL_DTYPES = tuple(dtype for dtype in DTYPES if "complex" not in dtype)
PLAIN_DTYPES = tuple(dtype for dtype in REAL_DTYPES if dtype not in ML_DTYPES)  # NumPy's own
