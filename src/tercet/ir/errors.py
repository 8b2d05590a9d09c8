"""Every error that Tercet raises on purpose."""

from tercet.ir.source import NOWHERE, Source, user_line


class TercetError(Exception):
    """The base of all Tercet errors. It shows the user's line where one is known."""

    def __init__(self, reason: str, source: Source = NOWHERE) -> None:
        super().__init__(reason)
        self.reason, self.source = reason, source

    def __str__(self) -> str:
        if self.source == NOWHERE:
            return self.reason
        return f"{self.reason}\n  at {self.source}: {self.source.text}".removesuffix(": ")


class TraceError(TercetError):
    """The program asks for something that cannot be compiled. Nothing has run."""

    def __init__(self, reason: str, source: Source | None = None) -> None:
        super().__init__(reason, source or user_line())


class RangeError(TercetError):
    """A value left its range or its domain. The run stopped and revealed nothing further."""


class InputError(TercetError):
    """An argument or a file cannot be used as it is."""


class ExpressionError(InputError):
    """An expression does not fit its operands' number, types or shapes."""


class PeerError(TercetError):
    """Another party failed, disagreed or could not be reached. `party` names the one at fault."""

    def __init__(self, reason: str, party: str = "") -> None:
        super().__init__(reason)
        self.party = party


class AuditError(TercetError):
    """A compiled program would send something unmasked. This is a fault in Tercet."""


class BytecodeError(TercetError):
    """The verifier rejected a program. This is a fault in Tercet."""
