"""How a networked run ends at every party when it fails at one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tercet.ir.disclosures import Check
from tercet.ir.errors import InputError, PeerError, RangeError
from tercet.vm.machine import GuardError

if TYPE_CHECKING:
    from tercet.runtime.network import Links


class MemoryLimitError(InputError):
    """A run would take more memory than this party allows."""


@contextlib.contextmanager
def failing_together(links: Links) -> Iterator[list[Check]]:
    """Tell the peers why this party stops, in one word that can carry no data.

    A refusal does not say which check failed, so its error lists the job's requirements.
    """
    from tercet.runtime.agreement import MismatchError
    from tercet.runtime.network import Interrupted, PeerStopped

    checks: list[Check] = []
    try:
        yield checks
    except PeerStopped as error:
        links.abort(error.kind, error.party)
        if error.kind != "refused":
            raise
        raise RangeError(
            f"the run was refused at {error.party}: a value left its range "
            f"or its domain; explain() lists the guards{_requirements(checks)}"
        ) from None
    except BaseException as error:
        kinds = {
            RangeError: "refused",
            MismatchError: "mismatch",
            PeerError: "peer",
            MemoryLimitError: "limit",
            Interrupted: "interrupted",
            Exception: "failed",
        }
        kind = next(
            (word for type_, word in kinds.items() if isinstance(error, type_)), "interrupted"
        )
        links.abort(kind, getattr(error, "party", "") if kind == "peer" else "")
        if isinstance(error, GuardError):
            raise GuardError(error.reason + _requirements(checks)) from None
        raise
    links.finish()


def _requirements(checks: list[Check]) -> str:
    messages = dict.fromkeys(f"\n  {check.statement}" for check in checks if not check.subject)
    return f". Or one of these was not met:{''.join(messages)}" if messages else ""
