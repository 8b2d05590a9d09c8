"""What a run shows to whom."""

from __future__ import annotations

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


class Check(NamedTuple):
    """A condition that stops the run when it fails: "`subject` must `condition`"."""

    checkers: tuple[str, ...]
    subject: str
    condition: str
    advice: str
    source: Source

    def failure(self) -> RangeError:
        reason = f"{self.subject} must {self.condition}"
        return RangeError(f"{reason}; {self.advice}" if self.advice else reason, self.source)

    def __str__(self) -> str:
        who = " and ".join(self.checkers)
        return f"{self.subject} must {self.condition} ({self.source}; checked by {who})"
