"""The errors that padfuzz raises on purpose. Each carries its exit status."""

import contextlib
from collections.abc import Iterator

import pydantic


class PadfuzzError(Exception):
    """padfuzz could not do the job."""

    status = 3

    def __init__(self, why: object = "", listing: str = "") -> None:
        super().__init__(why)
        self.why = str(why)
        self.listing = listing  # a compiler's own lines, which point at columns

    def __str__(self) -> str:
        return f"{self.why}\n{self.listing}" if self.listing else self.why


class BadInput(PadfuzzError, ValueError):
    """An argument, a file or a user's kernel cannot be used as given."""

    status = 2


class BackendUnavailable(PadfuzzError):
    """A backend cannot run on this machine."""


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Turn a complaint about some data into one line that names the file and the field."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from None
    except pydantic.ValidationError as error:
        # A misspelt field also shows as a missing one, which is the less helpful half.
        unknown = ("extra_forbidden", "unexpected_keyword_argument")
        first = min(error.errors(), key=lambda problem: problem["type"] not in unknown)
        cause = "unknown field" if first["type"] in unknown else first["msg"]
        where = ".".join(map(str, first["loc"]))[:80]
        prefix = f"{source}: {where}" if where else source
        raise BadInput(f"{prefix}: {cause.removeprefix('Value error, ')}") from None


class OutOfTime(Exception):
    """Raised from inside a wait. Whoever catches it keeps what it has so far."""
