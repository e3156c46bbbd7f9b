"""What a job tells its listeners. The Run that it fills in holds the rest."""

from dataclasses import dataclass

from padfuzz.model.finding import Finding


@dataclass(frozen=True)
class Progress:
    """The counts have moved on."""


@dataclass(frozen=True)
class Found:
    finding: Finding


@dataclass(frozen=True)
class Notice:
    text: str


Event = Progress | Found | Notice
