"""What a computation discloses and costs, for the person who has to approve it."""

import math
import os
from collections import Counter
from enum import StrEnum, auto
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from tercet.api.plan import Plan
from tercet.compiler.pipeline import message_bytes
from tercet.ir import printing
from tercet.ir.disclosures import Disclosure
from tercet.ir.errors import InputError
from tercet.ir.placements import Placement
from tercet.ir.source import Source
from tercet.vm import listing


class Phase(StrEnum):
    LOGICAL = auto()
    LOWERED = auto()
    BYTECODE = auto()
    LLVM = auto()


class LineCost(NamedTuple):
    """Lines that share a round each count it, so their rounds may add up to more than the total."""

    source: Source
    rounds: int
    bytes: int


class InputSummary(NamedTuple):
    """`what` is all that the other parties learn of an input."""

    name: str
    owner: Placement
    what: str

    def __str__(self) -> str:
        return f"that {' and '.join(self.owner.names)}'s {self.name} is {self.what}"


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
        self.placement = plan.trace.secure
        self.has_open_sizes = bool(plan.trace.sizes)  # Such as a join's, which only a run finds.
        self.inputs = [self._summary(name) for name in plan.forms]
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
        if name not in Phase.__members__.values():
            raise InputError(f"the stages are {', '.join(Phase)}, not {name!r}")
        compiled = self._plan.compiled
        if name in (Phase.LOGICAL, Phase.LOWERED):
            return printing.text(
                self._plan.trace.program if name == Phase.LOGICAL else compiled.graph
            )
        programs = map(compiled.program, self.parties)
        if name == Phase.LLVM:
            return listing.llvm_text(programs)
        return "\n\n".join(map(listing.bytecode_text, programs))

    def plot(self, file: str | os.PathLike[str]) -> None:
        """Draw the parties, what each puts in and what each learns, as PNG, SVG or PDF."""
        path = Path(file)
        if (kind := path.suffix.lower()[1:]) not in ("png", "svg", "pdf"):
            raise InputError(f"cannot draw {path}: the name must end in .png, .svg or .pdf")
        if find_spec("matplotlib") is None:
            raise InputError("drawing needs Matplotlib; run: pip install 'tercet[plot]'")
        from tercet.api.plot import save

        save(self, path, kind)

    def _summary(self, name: str) -> InputSummary:
        plan = self._plan
        form, owner, bound = plan.forms[name], plan.inputs[name].owner, plan.inputs[name].bound
        what = plan.descriptions.get(name) or f"{form[0]} of shape {form[1]}"
        if bound is not None:
            what += f" within {bound if isinstance(bound, dict) else f'{bound:g}'}"
        return InputSummary(name, owner, what)

    def _inherent(self) -> list[Disclosure]:
        """What any run shows, before its own reveals."""
        found = ["the program and its public arguments"]
        found += map(str, self.inputs)
        found.append("whether the run is refused, when, and by which owner or pair of checkers")
        return [Disclosure(self.parties, what) for what in found]

    def __str__(self) -> str:
        kind = f", secrets as {self.placement.dtype}" if self.placement else ""
        lines = [f"{self.name}: {', '.join(self.parties)}{kind}", "", "Who learns what"]
        for receivers, what, source in self.disclosures:
            who = "everyone" if receivers == self.parties else ", ".join(receivers)
            lines.append(f"  {Disclosure((who,), what, source)}")
        if self.has_open_sizes:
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
