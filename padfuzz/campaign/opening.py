"""What every job does about a backend before it runs cases on it."""

from collections.abc import Sequence

from ..errors import BackendUnavailable
from ..result import Run
from ..run.spec import Spec


def why_not(spec: Spec, reason: str) -> str:
    return f"{reason}; {spec.hint}" if spec.hint else reason


def unavailable(run: Run, spec: Spec, reason: str, named: bool) -> None:
    """A backend that the user named must run. One of the default set may be absent."""
    if named:
        raise BackendUnavailable(f"{spec.label} is unavailable: {why_not(spec, reason)}")
    run.unavailable[spec.label] = why_not(spec, reason)


def salt(spec: Spec, specs: Sequence[Spec]) -> str:
    """Two backends of one name, such as one library under two interpreters, need their own ids."""
    first = next(
        other for other in specs if (other.name, other.release) == (spec.name, spec.release)
    )
    return "" if first is spec else spec.label
