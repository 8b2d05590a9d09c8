"""The three parties of a replicated placement, and their roles."""

from typing import Any

from tercet.ir.disclosures import Check
from tercet.ir.placements import Replicated
from tercet.protocols.verdicts import Verdicts


class Trio:
    """P0 and P1 exchange masked values. P2 deals, and judges the guards."""

    def __init__(self, verdicts: Verdicts, placement: Replicated) -> None:
        self.verdicts, self.circuit, self.fixed = verdicts, verdicts.circuit, placement.dtype
        self.names = p0, p1, p2 = placement.names
        self.all = frozenset(self.names)
        self.at0, self.at1, self.at2 = (frozenset([name]) for name in self.names)
        self.at01, self.at02, self.at12 = map(frozenset, ((p0, p1), (p0, p2), (p1, p2)))
        self.pairs = self.at01, self.at02, self.at12
        # While this is a list, a failed check adds (bits, check) to it and does not stop the run.
        self.failures: list[tuple[Any, Check]] | None = None
        # In a side of a branch, the one secret bit that says whether it is taken. What the side's
        # guards test is multiplied by it, so they pass if it is not, and the verdict hides which.
        self.taken: Any = None

    def check(self, subject: str, condition: str, advice: str = "") -> Check:
        return Check(self.names[:2], subject, condition, advice, self.circuit.source)
