"""The boundary modes of scipy.ndimage. Interpolation and filters each have their own code."""

from __future__ import annotations

from ..adapter import GUARD, About, Adapter, Job, Script, Unsupported
from ..contract import DTYPES, LAYOUTS, ML_DTYPES, Contract, limit

_DOCS = "https://docs.scipy.org/doc/scipy/"
_LINES = _DOCS + "reference/generated/scipy.ndimage.generic_filter1d.html"
_COMPLEX = ("complex64", "complex128")
_NAMES = {
    "constant": "grid-constant",
    "edge": "nearest",
    "wrap": "grid-wrap",
    "symmetric": "reflect",
    "reflect": "mirror",
}
_SAMPLE = "y = ndimage.affine_transform(x, np.eye(x.ndim), {offset}, {shape}, order=0, {how})"
# A generic filter is shown each line with its extension, which is the padded line.
_FILTER = """\
y = x
for axis, (before, after) in enumerate({pads}):
    lines, size = [], before + after + 1
    keep = lambda line, out: lines.append(line.astype(x.dtype))
    ndimage.generic_filter1d(y, keep, size, axis, origin=before - size // 2, {how})
    y = np.moveaxis(np.reshape(lines, (*np.delete(y.shape, axis), -1)), -1, axis)"""


class Ndimage(Adapter):
    contract = Contract(
        _DOCS + "tutorial/ndimage.html",
        dtypes=tuple(dtype for dtype in DTYPES if dtype not in ("float16", *ML_DTYPES)),
        min_rank=1,
        layouts=LAYOUTS,
        options={"api": ("interpolation", "filter"), **GUARD},
        empty=False,  # there is nothing to sample
        classes=("ordinary", "open"),
        plain_floats=True,  # a sample is a weighted sum
        lacks=(  # it computes in doubles
            limit(["pad"], _LINES, value_beyond_double=True),
            limit(["pad"], _LINES, dtype=_COMPLEX, api="filter"),
        ),
    )

    def open(self) -> About:
        import scipy.ndimage

        return About(scipy.__version__, "cpu", "scipy")

    def script(self, job: Job) -> Script:
        how = f"mode={_NAMES[job.mode]!r}" + ", cval={value}" * (job.mode == "constant")
        if job.options["api"] == "interpolation":
            offset = [-before for before, _ in job.pads]
            call = _SAMPLE.format(offset=offset, shape=job.ops[0]["out"], how=how)
        elif any(min(pair) < 0 for pair in job.pads):
            raise Unsupported("a filter does not crop")
        else:
            call = _FILTER.format(pads=job.pads, how=how)
        return Script("from scipy import ndimage", call, {"value": job.value})
