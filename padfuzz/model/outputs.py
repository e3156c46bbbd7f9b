"""What can be said of a wrong output, beyond that it is wrong."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from padfuzz.model.judge import Kind, Mismatch, Trial, mismatch
from padfuzz.model.values import Array, float_info

_ABSURD = 1000  # times a case's cells, which no mistake in arithmetic gives
_EVERYDAY = 1e-12, 1e12  # magnitudes; the bits of an address or of text read as far outside these
_ULPS = 4  # by which sound arithmetic may differ from one CPU to another
_FLOAT64_SUM = 1e-9  # the share of a checksum that adding it up and printing it may lose
_NOT_FINITE = {"nan": 1000, "posinf": 2000, "neginf": -3000}  # beyond arcsinh of any float


class Checksum(NamedTuple):
    """Two weighted sums of an output's elements, and how far rounding them may move each."""

    values: tuple[float, ...]
    margin: float

    @classmethod
    def of(cls, array: Array, slack: float) -> "Checksum":
        with np.errstate(all="ignore"):
            cells = array.astype(np.float64).ravel()
            finite = cells[np.isfinite(cells)]
            # arcsinh is a logarithm for large values, so that one of them cannot drown the rest.
            terms = np.nan_to_num(np.arcsinh(cells), **_NOT_FINITE)  # type: ignore[call-overload]
            errors = (slack + _rounding(finite, array.dtype)) / np.hypot(1, finite)
        values = tuple((terms * _weights(len(cells))).sum(axis=1).tolist())
        # Weights have random signs, so errors add up as a root of squares.
        margin = 2 * float(np.sqrt(np.square(errors).sum()))
        return cls(values, margin + _FLOAT64_SUM * float(np.abs(terms).sum()))

    def near(self, other: "Checksum") -> bool:
        margin = max(self.margin, other.margin)
        return all(abs(ours - theirs) <= margin for ours, theirs in zip(self.values, other.values))


@dataclass(frozen=True)
class Output:
    """A summary of an array that fits on one line. A field that is empty is not known."""

    dtype: str = ""
    shape: tuple[int, ...] | None = None
    digest: str = ""  # of its bits
    checksum: Checksum | None = None  # only where another CPU may round it differently

    @classmethod
    def of(cls, array: Array, slack: float | None = 0) -> "Output":
        """`slack` is how far a sound element may be off. None is for copies, whose bits count."""
        checksum = None
        if slack is not None and array.dtype.kind != "c" and (slack or _is_float(array.dtype)):
            checksum = Checksum.of(array, slack)
        return cls(array.dtype.name, array.shape, digest(_with_one_nan(array)), checksum)

    def same_as(self, now: "Output") -> bool:
        """Whether `now` has all that is known of this one."""
        if self.dtype and self.dtype != now.dtype:
            return False
        if self.shape is not None and self.shape != now.shape:
            return False
        if self.digest in ("", now.digest):
            return True
        return bool(self.checksum and now.checksum and self.checksum.near(now.checksum))

    def __str__(self) -> str:
        fields = []
        if self.dtype:
            fields.append(f"dtype={self.dtype}")
        if self.shape is not None:
            fields.append(f"shape=[{','.join(map(str, self.shape))}]")
        if self.digest:
            fields.append(f"digest={self.digest}")
        if self.checksum:
            sums = ",".join(f"{value:.10g}" for value in self.checksum.values)
            fields.append(f"sum={sums}~{self.checksum.margin:.2g}")
        return " ".join(fields)

    @classmethod
    def parse(cls, text: str) -> "Output":
        """The reverse of `str`. Raises ValueError."""
        return cls.from_fields(dict(field.split("=", 1) for field in text.split()))

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> "Output":
        if unknown := fields.keys() - {"dtype", "shape", "digest", "sum"}:
            raise ValueError(f"{min(unknown)!r:.40} is not a field of a result")
        shape = checksum = None
        if "shape" in fields:
            shape = tuple(int(size) for size in fields["shape"].strip("[]").split(",") if size)
        if "sum" in fields:
            sums, margin = fields["sum"].split("~")
            checksum = Checksum(tuple(map(float, sums.split(","))), float(margin))
        return cls(fields.get("dtype", ""), shape, fields.get("digest", ""), checksum)


def digest(array: Array) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:8]


def absurd(trial: Trial) -> bool:
    """Whether a size is stray memory. The next process may refuse the call, or die of it."""
    y = trial.outcome.y if trial.kind is Kind.WRONG_SHAPE else None
    return bool(y and max(map(abs, y.shape), default=0) > _ABSURD * trial.case.extent)


def stray(trial: Trial, found: Mismatch | None) -> bool:
    """Whether an output shows memory that is not its own: poison, or a wild value."""
    if absurd(trial) or trial.outcome.stray or trial.outcome.unwritten:
        return True
    if found is None or found.actual is None:
        return False
    return _has_wild_value(found.actual) and not _has_wild_value(found.expected[0].cells)


def damage(trial: Trial) -> tuple[object, ...]:
    """What a single pad's wrong output keeps when its mistake affects another mode or side."""
    found = mismatch(trial) if trial.kind else None
    wrong = found.wrong if found else None
    if not found or found.actual is None or wrong is None or not wrong.any():
        return (bool(trial.kind),)
    if trial.outcome.stray or trial.outcome.unwritten:
        return (True,)
    return wrong.flat[0], wrong.flat[-1], not found.actual[wrong].any()


def _has_wild_value(array: Array) -> bool:
    """A type's own limits do not count, since pools start from them."""
    if _is_float(array.dtype):
        limits = float_info(array.dtype.name)
    elif array.dtype.kind == "i":
        limits = np.iinfo(array.dtype)
    else:
        return False
    with np.errstate(invalid="ignore"):
        inside = array[(array > limits.min) & (array < limits.max) & (array != 0)]
        sizes = np.abs(inside.astype(np.float64))
    least, most = _EVERYDAY
    return bool(((sizes < least) | (sizes > most)).any())


def _is_float(dtype: np.dtype[np.generic]) -> bool:
    return "float" in dtype.name


def _with_one_nan(array: Array) -> Array:
    """The array with every NaN in one form, since a NaN's bits depend on the CPU."""
    if not _is_float(array.dtype):
        return array
    with np.errstate(invalid="ignore"):
        return np.where(array != array, np.array(np.nan).astype(array.dtype), array)


def _rounding(cells: Array, dtype: np.dtype[np.generic]) -> Array:
    """For each element. Sums of small whole numbers are exact in any order."""
    if not _is_float(dtype):
        return np.zeros_like(cells)
    epsilon = float(float_info(dtype.name).eps)
    exact = (cells == np.rint(cells)) & (np.abs(cells) * epsilon < 1)
    return np.where(exact, 0, _ULPS * epsilon * np.abs(cells))


def _weights(count: int) -> Array:
    """A row for each sum. Each is 0.5 to 1 in size. RandomState's stream never changes."""
    drawn = np.random.RandomState(0).uniform(-0.5, 0.5, (2, count))
    return np.asarray(drawn + np.copysign(0.5, drawn))
