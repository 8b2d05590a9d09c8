"""All parties in this process. Each runs its own bytecode in its own memory, as over a network."""

import os
from collections.abc import Callable, Mapping

import numpy as np

from tercet.compiler.pipeline import Compiled, without_collection
from tercet.expr.aes import KEY_BYTES
from tercet.ir.types import Array
from tercet.native.processor import Processor
from tercet.vm.fibers import Progress, Switchboard, drive
from tercet.vm.machine import GuardError, Machine, Round

Listener = Callable[[Mapping[str, Round]], None]


class LocalParties:
    """The machines of one program. They serve one run at a time, and any number in turn."""

    def __init__(
        self,
        compiled: Compiled,
        processors: Mapping[str, Processor] | None = None,
        *,
        tuned: bool = True,
    ) -> None:
        self.compiled, self._switchboard = compiled, Switchboard()
        with without_collection():
            self.machines = {
                party: Machine(compiled.program(party), (processors or {}).get(party), tuned=tuned)
                for party in compiled.parties
            }

    def run(
        self,
        inputs: Mapping[str, Array],
        progress: Progress | None = None,
        listen: Listener | None = None,
    ) -> dict[int, Array]:
        """The results by position, each taken from one of the parties that hold it."""
        keys = {name: os.urandom(KEY_BYTES) for name in self.compiled.keys}
        fibers = {party: machine.fiber(inputs, keys) for party, machine in self.machines.items()}
        try:
            drive(self._switchboard.run(fibers, listen), self.compiled.round_count, progress)
        except GuardError as error:
            raise self._first_failure() or error from None
        finally:
            for fiber in fibers.values():
                fiber.close()
        results: dict[int, Array] = {}
        for machine in self.machines.values():
            results |= machine.outputs(machine.program.outputs.keys() - results.keys())
        return results

    def _first_failure(self) -> Exception | None:
        """With both checkers' digests at hand, which no real party has, the guard can be named."""
        guards = self.compiled.circuit.guards
        first, second = (self.machines[party].digests() for party in guards[0].checkers)
        # A guard that only one of the two has reached yet has not failed.
        failed = (first != second).any(axis=1) & first.any(axis=1) & second.any(axis=1)
        return guards[int(np.argmax(failed))].failure() if failed.any() else None
