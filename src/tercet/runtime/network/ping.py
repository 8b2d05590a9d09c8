"""Try the link to every peer, without running anything."""

import time

from tercet.runtime.network.handshake import Call
from tercet.runtime.network.trust import Credentials


def ping(credentials: Credentials, timeout: float) -> dict[str, str | None]:
    """For each peer, what is wrong, or None if it and this party accept each other."""
    peers = [peer for peer in credentials.cluster.members if peer != credentials.name]
    calls = {peer: Call(credentials, peer, None) for peer in peers}
    deadline = time.monotonic() + timeout
    while calls and time.monotonic() < deadline:
        for peer in list(calls):
            if link := next(calls[peer].steps):
                link.close()
                del calls[peer]
        time.sleep(0.005)
    for call in calls.values():
        call.steps.close()
    return {peer: calls[peer].trouble if peer in calls else None for peer in peers}
