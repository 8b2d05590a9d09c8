"""What goes over a link, inside TLS.

A frame travels in pieces of at most PIECE bytes, so that a party can stop between two of them
and still say why. Each piece starts a TLS record with a header: a little-endian 64-bit word, with
the kind in its low byte, and above it the number of the frame's bytes that are still to come.
"""

from collections.abc import Container

from tercet.ir.errors import PeerError

PROTOCOL = "tercet/1"  # Agreed in the TLS handshake, by ALPN.
HEADER = 8
PIECE = 2**18

DATA = 1  # One round's shares. The receiver's program fixes the length.
MESSAGE = 2  # A step of the set-up.
HELLO = 3  # The caller names its channel,
PING = 4  # or only wants to know that the link works.
READY = 5  # A run begins.
BEAT = 6  # The sender is still at work.
STOP = 7  # The sender gives up: a cause, a space, and perhaps the party at fault.
BYE = 8  # The sender leaves, between runs.

# The longest frames of the kinds whose length the receiver cannot know.
LIMITS = {MESSAGE: 2**20, HELLO: 2**10, STOP: 2**9}

_CAUSES = {
    "refused": "{} refused the run: a value left its range or its domain",
    "mismatch": "{} stopped the run: the parties do not agree on the program or its inputs",
    "peer": "{} failed, or its link did",
    "limit": "{} stopped the run, which would pass its memory limit",
    "failed": "{} stopped the run, with an error that only it can see",
    "interrupted": "{} was interrupted",
}


class PeerStopped(PeerError):
    """A peer gave up, and said why. `culprit` is the third party that it blames, if it does."""

    def __init__(self, sender: str, kind: str, culprit: str = "") -> None:
        reason = _CAUSES[kind].format(culprit or sender)
        super().__init__(f"{reason} (says {sender})" if culprit else reason, culprit or sender)
        self.kind, self.culprit = kind, culprit


def header(kind: int, size: int) -> bytes:
    return (size << 8 | kind).to_bytes(HEADER, "little")


def rubbish(peer: str, what: str = "a frame that the program does not expect") -> PeerError:
    return PeerError(f"{peer} sent {what}", peer)


def printable(text: object) -> str:
    """Another machine's words stay short, and cannot steer a terminal."""
    return "".join(c if c.isprintable() else "?" for c in str(text)[:500])


def notice(kind: str, culprit: str) -> bytes:
    return f"{kind} {culprit}".encode()


def read_notice(data: bytes, sender: str, receiver: str, members: Container[str]) -> PeerError:
    """Only words that the receiver already knows reach its error."""
    kind, _, culprit = data.decode(errors="replace").partition(" ")
    if kind not in _CAUSES:
        return rubbish(sender)
    if kind == "peer" and culprit == receiver:
        return PeerError(f"{sender} gave up on {receiver}, as late, silent or garbled", sender)
    third = culprit in members and culprit not in (sender, receiver)
    return PeerStopped(sender, kind, culprit if third else "")
