"""Where lanes run. This machine is one place, named ""; each Dask worker is another."""

from dataclasses import dataclass
from typing import Any, Protocol

from padfuzz.campaign.host import LaneProcess
from padfuzz.campaign.shard import Setup, Shard


class Handle(Protocol):
    """Only `call` may wait."""

    def call(self, message: Setup | Shard) -> Any: ...
    def stop(self) -> None: ...
    def close(self) -> None: ...


class Machines(Protocol):
    patience: float  # seconds to wait for a new place, once a backend has lost its last

    def cores(self) -> dict[str, int]: ...
    def lane(self, place: str) -> Handle: ...


@dataclass
class ThisMachine:
    jobs: int
    patience: float = 0

    def cores(self) -> dict[str, int]:
        return {"": self.jobs}

    def lane(self, place: str) -> Handle:
        return LaneProcess()
