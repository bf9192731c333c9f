"""What went wrong in a run, in a form that can be stored and shown."""

from dataclasses import dataclass

MAX_MESSAGE_LENGTH = 4_000
MAX_TRACEBACK_LENGTH = 30_000


@dataclass(frozen=True, slots=True)
class ErrorInfo:
    type: str
    message: str
    traceback: str = ""
    #: Where it was raised, such as "billing.py:42 in charge".
    place: str = ""

    @property
    def cause(self) -> str:
        """What failures of one task are grouped by."""
        return f"{self.type} at {self.place}" if self.place else self.type

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type
