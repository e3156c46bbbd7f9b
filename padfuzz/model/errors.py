"""The errors that padfuzz raises on purpose. Each carries its exit status."""


class PadfuzzError(Exception):
    """padfuzz could not do the job."""

    status = 3


class BadInput(PadfuzzError, ValueError):
    """An argument, a file or a user's kernel cannot be used as given."""

    status = 2


class BackendUnavailable(PadfuzzError):
    """A backend cannot run on this machine."""
