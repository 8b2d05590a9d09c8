"""One organisation's side of runs over the network."""

from __future__ import annotations

import contextlib
import inspect
import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tercet.api.bundles import Bundle
from tercet.api.computation import Computation
from tercet.api.explanation import Explanation
from tercet.api.failures import MemoryLimitError, failing_together
from tercet.api.greetings import description, mark
from tercet.api.inputs import Given, given, tracing_bundle
from tercet.api.plan import Plan
from tercet.ir.errors import InputError
from tercet.ir.placements import Host, Replicated
from tercet.ir.types import Array
from tercet.runtime.forms import Form
from tercet.vm.fibers import Progress, drive

if TYPE_CHECKING:  # Loading TLS would slow down every `import tercet`.
    from tercet.runtime.agreement import Agreement
    from tercet.runtime.network import Endpoint

TIMEOUT, MEMORY_LIMIT = 30, 8 * 2**30
Approval = Callable[[Explanation], None]


class Party:
    """Listens on this party's address, and keeps its links to the others from run to run.

    `timeout` is how many seconds a peer may take to appear, or stay silent. `memory_limit` is the
    most bytes that a run may take here. The key is NAME.key beside the cluster file unless given.
    """

    def __init__(
        self,
        name: str | Host,
        cluster: str | os.PathLike[str],
        *,
        key: str | os.PathLike[str] | None = None,
        timeout: float = TIMEOUT,
        memory_limit: float = MEMORY_LIMIT,
    ) -> None:
        from tercet.runtime.network import Cluster, Endpoint

        for setting, value in ("timeout", timeout), ("memory_limit", memory_limit):
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise InputError(f"{setting} is a positive number, not {value!r}")
        self.name = name.name if isinstance(name, Host) else name
        self.cluster, self.memory_limit = Cluster.load(Path(cluster)), memory_limit
        self._endpoint: Endpoint = Endpoint(
            self.name, self.cluster, Path(key) if key else None, timeout
        )
        self.main = Channel(self, "")

    def run(self, computation: Computation, /, *args: Any, **keywords: Any) -> Any:
        """Give this party's own inputs and all public arguments. Others' results are None."""
        return self.main.run(computation, _bound(computation, args, keywords).arguments)

    def channel(self, name: str) -> Channel:
        """Links of their own, to the peers' channels of this name, for runs at the same time."""
        return Channel(self, name) if name else self.main

    def close(self) -> None:
        self._endpoint.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Channel:
    """Runs one computation at a time."""

    def __init__(self, party: Party, name: str) -> None:
        self._party, self._name = party, party.name
        self._links = party._endpoint.links(name)
        self._busy = threading.Lock()

    def interrupt(self) -> None:
        """Stop the current run, from another thread."""
        self._links.interrupt()

    def close(self) -> None:
        self._links.close()

    def run(
        self,
        computation: Computation,
        arguments: Mapping[str, Any],
        progress: Progress | None = None,
        approve: Approval | None = None,
    ) -> Any:
        """`approve` sees the program before any data moves, and may raise to stop the run."""
        from tercet.runtime.agreement import Agreement, Offer
        from tercet.runtime.rounds import carry

        call, own = self._own_inputs(computation, arguments)
        offers = {
            name: Offer(x.form, computation.inputs[name].owner.names, mark(computation, name, x))
            for name, x in own.items()
        }
        agreement = Agreement(self._links, self._name, description(computation, call), offers)
        arrays = {name: array for x in own.values() for name, array in x.arrays.items()}
        with self._alone(), failing_together(self._links) as checks:
            plan = self._agree(computation, call, agreement, approve)
            checks += [*plan.compiled.circuit.clear_checks, *plan.compiled.circuit.guards]
            peers = [name for name in plan.compiled.parties if name != self._name]

            def execute(stage: Plan, progress: Progress | None) -> dict[int, Array]:
                if stage.trace.known_sizes is not None:  # It is not the one that was agreed on.
                    self._require_memory(stage.compiled.program(self._name).memory, "this run")
                    agreement.forget_keys()
                    agreement.confirm(peers, stage.compiled.digest, stage.compiled.keys)
                with stage.machine(self._name) as machine:
                    with contextlib.closing(machine.fiber(arrays, agreement.keys)) as fiber:
                        rounds = carry(fiber, self._links, self._name, stage.compiled)
                        drive(rounds, stage.compiled.round_count, progress)
                    # No party keeps a result of a run that another party could not finish.
                    self._links.swap(dict.fromkeys(peers, b""))
                    return machine.outputs(machine.program.outputs)

            if plan.trace.sizes:
                plan, _ = computation.sized(plan, call, lambda stage: execute(stage, None)[0])
            outputs = execute(plan, progress)
        return plan.results(outputs, agreement.identity(plan.compiled.parties))

    def _own_inputs(
        self, computation: Computation, arguments: Mapping[str, Any]
    ) -> tuple[inspect.BoundArguments, dict[str, Given]]:
        """Mistakes that show before anything is sent leave the peers waiting, undisturbed."""
        call, own = _bound(computation, (), {}), {}
        call.arguments.update(arguments)
        for name, declared in computation.inputs.items():
            if self._name not in declared.owner.names:
                value = call.arguments.setdefault(name, None)
                if value is not None and not (isinstance(value, Bundle) and value.is_stand_in):
                    owners = " and ".join(declared.owner.names)
                    raise InputError(
                        f"{name!r} is an input of {owners}; {self._name} gives only its own"
                    )
        call.apply_defaults()
        if missing := [
            name for name in computation.signature.parameters if name not in call.arguments
        ]:
            raise InputError(
                f"{self._name} must give {computation.name} a value for: {', '.join(missing)}"
            )
        if unknown := sorted(arguments.keys() - computation.signature.parameters.keys()):
            raise InputError(f"{computation.name} has no parameter {unknown[0]!r}")
        for name, declared in computation.inputs.items():
            if self._name in declared.owner.names:
                own[name] = given(name, declared, call.arguments[name], [self._name])
                call.arguments[name] = own[name].bundle
                if isinstance(declared.owner, Replicated) and not own[name].identity:
                    raise InputError(f"the input {name!r} takes this party's part of a kept secret")
        return call, own

    def _agree(
        self,
        computation: Computation,
        call: inspect.BoundArguments,
        agreement: Agreement,
        approve: Approval | None,
    ) -> Plan:
        """Parties that only receive a result join in a second step."""
        core = self._peers(declared_parties(computation))
        agreement.greet(core)
        forms = {
            name: agreement.form_of(name, x.owner.names) for name, x in computation.inputs.items()
        }
        for name, form in forms.items():
            shape = f" of shape {form.shape}" if isinstance(form, Form) else ""
            self._require_memory(form.footprint, f"the input {name!r}{shape}")
            if not isinstance(form, Form):  # A plan that is recalled would not check the stand-in.
                tracing_bundle(name, form, call.arguments[name])
        plan = computation.plan(forms, call)
        if self._name not in plan.compiled.parties:
            raise InputError(f"{self._name} takes no part in {computation.name}")
        if not plan.trace.sizes:
            self._require_memory(plan.compiled.program(self._name).memory, "this run")
        if approve:
            approve(Explanation(computation.name, plan))
        agreement.confirm(core, plan.compiled.digest, plan.compiled.keys)
        if others := [name for name in self._peers(plan.compiled.parties) if name not in core]:
            agreement.greet(others)
            agreement.confirm(others, plan.compiled.digest, plan.compiled.keys)
        return plan

    def _peers(self, names: Sequence[str]) -> list[str]:
        if absent := [name for name in names if name not in self._party.cluster.members]:
            raise InputError(
                f"the computation needs {absent[0]}, whom the cluster file does not list"
            )
        return [name for name in names if name != self._name]

    def _require_memory(self, size: int, what: str) -> None:
        if size > (limit := self._party.memory_limit):
            raise MemoryLimitError(
                f"{what} would take {size // 2**20:,} MiB at {self._name}, over the limit of "
                f"{limit / 2**20:,.0f} MiB; raise it with memory_limit= or --memory-limit"
            )

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._busy.acquire(blocking=False):
            raise InputError("a run is under way here; give each thread a party.channel(name)")
        try:
            yield
        finally:
            self._busy.release()


def declared_parties(computation: Computation) -> list[str]:
    """Those who compute or own an input. Only tracing shows who else receives a result."""
    placements = [computation.on, *(x.owner for x in computation.inputs.values())]
    return list(dict.fromkeys(name for placement in placements for name in placement.names))


def _bound(
    computation: Computation, args: tuple[Any, ...], keywords: Mapping[str, Any]
) -> inspect.BoundArguments:
    if not isinstance(computation, Computation):
        raise InputError(f"a party runs a function marked @tc.computation, not {computation!r}")
    try:
        return computation.signature.bind_partial(*args, **keywords)
    except TypeError as error:
        raise InputError(f"{computation.name}{computation.signature}: {error}") from None
