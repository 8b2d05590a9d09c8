"""The passes in order, and what comes out of them."""

import functools
import gc
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tercet.compiler.allocate import allocate
from tercet.compiler.audit import audit
from tercet.compiler.chunk import chunk
from tercet.compiler.emit import emit
from tercet.compiler.fuse_clear import fuse_clear
from tercet.compiler.lower import lower
from tercet.compiler.nonces import Nonces
from tercet.compiler.schedule import schedule
from tercet.compiler.simplify import itemsize, simplify
from tercet.ir import printing
from tercet.ir.graph import Graph, Node
from tercet.ir.placements import Secure
from tercet.protocols.circuit import Circuit
from tercet.vm.bytecode import KeyName, Program


@contextmanager
def without_collection() -> Iterator[None]:
    """A compile makes many objects that all stay alive, which Python would keep re-scanning."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compile_logical(program: Graph, parties: Sequence[str], placement: Secure | None) -> Compiled:
    with without_collection():
        chunk(program)
        return Compiled(lower(program, parties, placement))


class Compiled:
    """An audited and scheduled host program, from which each party takes its bytecode."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit, self.graph, self.parties = circuit, circuit.program, circuit.parties
        simplify(self.graph)
        audit(self.graph, circuit.disclosures)
        fuse_clear(self.graph)
        self.schedules = schedule(self.graph, self.parties)
        self._nonces = Nonces(self.graph)
        self._programs: dict[str, Program] = {}

    def program(self, party: str) -> Program:
        if party not in self._programs:
            with without_collection():
                program = emit(
                    self.graph, party, self.schedules, self._nonces, len(self.circuit.guards)
                )
                allocate(program)
            self._programs[party] = program
        return self._programs[party]

    def rounds(
        self, graph: Graph | None = None, times: int = 1
    ) -> Iterator[tuple[list[Node], int]]:
        """The messages of each round, and how often that round is run."""
        for segment in self.schedules[graph or self.graph].segments:
            yield from ((messages, times) for messages in segment.rounds)
            if segment.then:
                yield from self.rounds(segment.then.body, times * segment.then.params[1])

    @functools.cached_property
    def round_count(self) -> int:
        return sum(times for _, times in self.rounds())

    @functools.cached_property
    def keys(self) -> list[KeyName]:
        nodes = (node for graph in self.graph.graphs() for node in graph.nodes)
        return list(
            dict.fromkeys(node.params[0] for node in nodes if node.op in ("draw", "digest"))
        )

    @functools.cached_property
    def digest(self) -> str:
        """Of the lowered program, constants included. It does not depend on the machine."""
        return hashlib.sha256(f"{self.parties}\n{printing.text(self.graph)}".encode()).hexdigest()


def message_bytes(node: Node) -> int:
    return node.size * itemsize(node)
