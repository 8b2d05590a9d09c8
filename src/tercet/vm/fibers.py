"""Run every party's fiber in one process, each in its own memory, with messages copied across."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from tercet.ir.errors import BytecodeError
from tercet.kernels.copying import transfer
from tercet.native.threads import Batch
from tercet.vm.machine import Round

Progress = Callable[[int, int], None]  # Gets the rounds done and the rounds in all.


class Switchboard:
    """Delivers rounds among the same machines, run after run."""

    def __init__(self) -> None:
        self._deliveries: dict[Round, Batch] = {}

    def run(
        self,
        fibers: Mapping[str, Iterator[Round]],
        listen: Callable[[Mapping[str, Round]], None] | None = None,
    ) -> Iterator[None]:
        """Step the fibers together, pausing after each round."""
        for rounds in zip(*fibers.values(), strict=True):
            if (delivery := self._deliveries.get(rounds[0])) is None:
                delivery = _delivery(dict(zip(fibers, rounds, strict=True)))
                self._deliveries[rounds[0]] = delivery
            delivery.run()
            if listen:
                listen(dict(zip(fibers, rounds, strict=True)))
            yield


def _delivery(rounds: Mapping[str, Round]) -> Batch:
    calls = []
    for receiver, own in rounds.items():
        for sender, frame in own.receives.items():
            parts = rounds[sender].sends.get(receiver, [])
            if [part.size for part in parts] != [part.size for part in frame]:
                raise BytecodeError(f"{sender} does not send the frame that {receiver} expects")
            for sent, received in zip(parts, frame, strict=True):
                calls.append((transfer(sent.size), [sent.ctypes.data, received.ctypes.data]))
    return Batch(calls)


def drive(rounds: Iterable[object], total: int, progress: Progress | None) -> None:
    """Run to the end, and report a few times a second."""
    due = 0.0
    for done, _ in enumerate(rounds, start=1):
        if progress and (done == total or time.monotonic() >= due):
            progress(done, total)
            due = time.monotonic() + 0.1
