"""Links between parties: mutual TLS 1.3 with pinned certificates, and no plain mode.

`cluster`, `identity` and `trust` say who is who. `handshake` opens a `link`, which carries
`frames`. A run talks through `links`, and the `endpoint` has the one thread that listens and
keeps time.
"""

from tercet.runtime.network.cluster import Cluster, Member
from tercet.runtime.network.endpoint import Endpoint
from tercet.runtime.network.frames import PeerStopped
from tercet.runtime.network.identity import make_identity, server_name
from tercet.runtime.network.links import Interrupted, Links

__all__ = [
    "Cluster",
    "Endpoint",
    "Interrupted",
    "Links",
    "Member",
    "PeerStopped",
    "make_identity",
    "server_name",
]
