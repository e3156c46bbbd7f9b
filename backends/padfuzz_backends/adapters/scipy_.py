"""The boundary modes of scipy.ndimage, which has four implementations of them.

Interpolation and filters each have one that takes an axis at a time (`span` least), and one that
takes all axes at once (`span` most).
"""

from __future__ import annotations

from dataclasses import replace

from ..adapter import GUARD, About, Adapter, Job, Script, Unsupported
from ..contract import DTYPES, LAYOUTS, ML_DTYPES, Contract, limit
from .history import release

_DOCS = "https://docs.scipy.org/doc/scipy/"
_LINES = _DOCS + "reference/generated/scipy.ndimage.generic_filter1d.html"
_COMPLEX = ("complex64", "complex128")
_FILTERS = ("", "filter")  # by default, or by name
_LONGEST_REACH = 1000  # with more, a slow call could not be told from a hang
_NAMES = {
    "constant": "grid-constant",
    "edge": "nearest",
    "wrap": "grid-wrap",
    "symmetric": "reflect",
    "reflect": "mirror",
}
_SAMPLE = "y = ndimage.affine_transform(x, {matrix}, {offset}, {shape}, order=0, {how})"
_IDENTITY = {"least": "np.ones(x.ndim)", "most": "np.eye(x.ndim)"}  # a diagonal has its own code
_FILTER = """\
y = x  # the callback gets each line with its extension, and y collects those
for axis, (before, after) in enumerate({pads}):
    lines, size = [], before + after + 1
    keep = lambda line, out: lines.append(line.astype(x.dtype))
    ndimage.generic_filter1d(y, keep, size, axis, origin=before - size // 2, {how})
    y = np.moveaxis(np.reshape(lines, (*np.delete(y.shape, axis), -1)), -1, axis)"""

_CORRELATE = """\
y = x  # one weight of 1 shifts it along its extension, and y collects the shifted copies
for axis, (before, after) in enumerate({pads}):
    n, others = y.shape[axis], tuple(np.delete(range(y.ndim), axis))
    source, y = y, y.take([0] * (before + n + after), axis)
    for shift in [*range(-before, after, n), after]:
        weights = np.expand_dims(np.arange(-abs(shift), abs(shift) + 1) == shift, others)
        shifted = ndimage.correlate(source, weights, {how})
        y.swapaxes(0, axis)[before + shift :][:n] = shifted.swapaxes(0, axis)"""


class Ndimage(Adapter):
    contract = Contract(
        _DOCS + "tutorial/ndimage.html",
        dtypes=tuple(dtype for dtype in DTYPES if dtype not in ("float16", *ML_DTYPES)),
        min_rank=1,
        layouts=LAYOUTS,
        options={"api": ("filter", "interpolation"), "span": ("most", "least"), **GUARD},
        cheap={"api": "interpolation", "span": "least"},  # one call, with no loop around it
        empty=False,  # there is nothing to sample
        classes=("ordinary", "open"),
        plain_floats=True,  # a sample is a weighted sum
        lacks=(
            limit(["pad"], _LINES, value_beyond_double=True),  # it computes in doubles
            limit(["pad"], _LINES, api=_FILTERS, span="least", dtype=_COMPLEX),
            limit(["pad"], _LINES, api=_FILTERS, crop=True),
        ),
    )

    def open(self) -> About:
        import scipy.ndimage

        if release(scipy.__version__) < (1, 6):  # which brought the grid modes and complex input
            modes = [mode for mode in self.contract.modes if not _NAMES[mode].startswith("grid-")]
            dtypes = [dtype for dtype in self.contract.dtypes if dtype not in _COMPLEX]
            self.contract = replace(self.contract, modes=modes, dtypes=dtypes)
        return About(scipy.__version__, "cpu", "scipy")

    def script(self, job: Job) -> Script:
        how = f"mode={_NAMES[job.mode]!r}"
        if job.mode == "constant":
            how += ", cval={value}"
        span = job.options["span"]
        if job.options["api"] == "interpolation":
            offset = [-before for before, _ in job.pads]
            call = _SAMPLE.format(
                matrix=_IDENTITY[span], offset=offset, shape=job.ops[0]["out"], how=how
            )
        elif span == "least":
            call = _FILTER.format(pads=job.pads, how=how)
        elif max(map(max, job.pads)) <= _LONGEST_REACH:
            call = _CORRELATE.format(pads=job.pads, how=how)
        else:
            raise Unsupported("padding by shifts takes time that grows as the pad's square")
        return Script("from scipy import ndimage", call, {"value": job.value})
