"""What a run shows to whom."""

from typing import NamedTuple

from tercet.ir.errors import RangeError
from tercet.ir.source import NOWHERE, Source


class Disclosure(NamedTuple):
    """Something that `receivers` learn."""

    receivers: tuple[str, ...]
    what: str
    source: Source = NOWHERE

    def __str__(self) -> str:
        where = "" if self.source == NOWHERE else f" ({self.source})"
        return f"{', '.join(self.receivers)}: {self.what}{where}"


class Incidental(Disclosure):
    """What a protocol shows on the way, such as a sort. It entitles nobody to a reveal."""


class Check(NamedTuple):
    """A condition that stops the run when it fails: "`subject` must `condition`".

    That of a `tc.require` has no subject, and its condition is the job's own message.
    """

    checkers: tuple[str, ...]
    subject: str
    condition: str
    advice: str
    source: Source

    @property
    def statement(self) -> str:
        return f"{self.subject} must {self.condition}" if self.subject else self.condition

    def failure(self) -> RangeError:
        reason = self.statement
        return RangeError(f"{reason}; {self.advice}" if self.advice else reason, self.source)

    def __str__(self) -> str:
        who = " and ".join(self.checkers)
        return f"{self.statement} ({self.source}; checked by {who})"
