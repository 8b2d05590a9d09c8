"""What a computation discloses and costs, for the person who has to approve it."""

from __future__ import annotations

import math
from collections import Counter
from enum import StrEnum, auto
from typing import NamedTuple

from tercet.api.plan import Plan
from tercet.compiler.pipeline import message_bytes
from tercet.ir import printing
from tercet.ir.disclosures import Disclosure
from tercet.ir.errors import InputError
from tercet.ir.source import Source
from tercet.vm import listing


class Stage(StrEnum):
    LOGICAL = auto()
    LOWERED = auto()
    BYTECODE = auto()
    LLVM = auto()


class LineCost(NamedTuple):
    """Lines that share a round each count it, so their rounds may add up to more than the total."""

    source: Source
    rounds: int
    bytes: int


class Explanation:
    """`bytes` is the payload that all parties send. Neither it nor `rounds` counts the set-up."""

    def __init__(self, name: str, plan: Plan) -> None:
        self.name, self._plan = name, plan
        circuit = plan.compiled.circuit
        self.parties = circuit.parties
        self.rounds = plan.compiled.round_count
        self.sent: Counter[tuple[str, str]] = Counter()  # Bytes, by (sender, receiver).
        rounds, sizes = Counter[Source](), Counter[Source]()
        for messages, times in plan.compiled.rounds():
            rounds.update(dict.fromkeys((node.source for node in messages), times))
            for node in messages:
                sizes[node.source] += times * message_bytes(node)
                self.sent[node.params[0][:2]] += times * message_bytes(node)
        self.bytes = self.sent.total()
        self.lines = [LineCost(source, rounds[source], sizes[source]) for source in sorted(rounds)]
        self.guards = list(dict.fromkeys([*circuit.clear_checks, *circuit.guards]))
        self.disclosures = [*self._inherent(), *circuit.disclosures]

    @property
    def digest(self) -> str:
        """Of the compiled program. Parties run together only if theirs are equal."""
        return self._plan.compiled.digest

    @property
    def memory(self) -> dict[str, int]:
        """The bytes that each party needs at its peak, its inputs and results included."""
        return {name: self._plan.compiled.program(name).memory for name in self.parties}

    def stage(self, name: str) -> str:
        """The program at one stage of compiling: logical, lowered, bytecode or llvm."""
        if name not in Stage.__members__.values():
            raise InputError(f"the stages are {', '.join(Stage)}, not {name!r}")
        compiled = self._plan.compiled
        if name in (Stage.LOGICAL, Stage.LOWERED):
            return printing.text(
                self._plan.trace.program if name == Stage.LOGICAL else compiled.graph
            )
        programs = map(compiled.program, self.parties)
        if name == Stage.LLVM:
            return listing.llvm_text(programs)
        return "\n\n".join(map(listing.bytecode_text, programs))

    def _inherent(self) -> list[Disclosure]:
        """What any run shows, before its own reveals."""
        plan, found = self._plan, ["the program and its public arguments"]
        for name, form in plan.forms.items():
            owner, bound = plan.inputs[name].owner, plan.inputs[name].bound
            limit = (
                ""
                if bound is None
                else f" within {bound if isinstance(bound, dict) else f'{bound:g}'}"
            )
            what = plan.descriptions.get(name) or f"{form[0]} of shape {form[1]}"
            found.append(f"that {' and '.join(owner.names)}'s {name} is {what}{limit}")
        if self.guards:
            found.append("whether the run is refused, when, and by which owner or pair of checkers")
        return [Disclosure(self.parties, what) for what in found]

    def __str__(self) -> str:
        placement = self._plan.trace.secure
        kind = f", secrets as {placement.dtype}" if placement else ""
        lines = [f"{self.name}: {', '.join(self.parties)}{kind}", "", "Who learns what"]
        for receivers, what, source in self.disclosures:
            who = "everyone" if receivers == self.parties else ", ".join(receivers)
            lines.append(f"  {Disclosure((who,), what, source)}")
        if self._plan.trace.sizes:
            lines.append("  Sizes that depend on the data are shown, and costed, at their largest.")
        if self.guards:
            lines += ["", "Guards", *(f"  {guard}" for guard in self.guards)]
        lines += ["", f"Cost: {self.rounds:,} rounds, {self.bytes:,} bytes"]
        peaks = (f"{name} {math.ceil(size / 2**20):,}" for name, size in self.memory.items())
        lines.append(f"  Peak memory in MiB: {', '.join(peaks)}")
        rows = [(f"{x.rounds:,}", f"{x.bytes:,}", str(x.source), x.source.text) for x in self.lines]
        rows = [("rounds", "bytes", "line", ""), *rows] if rows else []
        a, b, c = (max((len(row[k]) for row in rows), default=0) for k in range(3))
        lines += [
            f"  {row[0]:>{a}}  {row[1]:>{b}}  {row[2]:<{c}}  {row[3]}".rstrip() for row in rows
        ]
        return "\n".join(lines)

    __repr__ = __str__
