"""Where in a user's model a finding shows."""

from dataclasses import dataclass, field


@dataclass
class Affected:
    """One node of one model, as the user wrote it. The texts are of the first size that fails."""

    model: str  # the file, as it was given
    node: str = ""  # empty if only the whole model shows the finding
    call: str = ""  # its operator, input and attributes; a pad is followed by the window it feeds
    result: str = ""  # a sentence on what the backend made of it
    failing: list[str] = field(default_factory=list)  # the model's sizes, as --input takes them
    passing: list[str] = field(default_factory=list)
    pattern: str = ""  # a sentence on which sizes of a run of consecutive ones fail
    whole: str = ""  # sentences on what the whole model gave
    masked: bool = False  # the model's outputs were seen to be right at every size that fails
