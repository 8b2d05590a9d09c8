"""Open a link, on the caller's side and on the listener's. Neither ever waits.

Both are generators that pause when they need the peer, so one thread can drive many.
"""

import contextlib
import errno
import itertools
import os
import select
import socket
import ssl
import time
from collections.abc import Generator

from tercet.ir.errors import PeerError
from tercet.runtime.network.cluster import spelled
from tercet.runtime.network.frames import HELLO, PING, PROTOCOL, READY
from tercet.runtime.network.link import Link, LinkEnded
from tercet.runtime.network.trust import Credentials

_REDIAL_SECONDS = 0.1
_CONNECT_SECONDS = 5  # Then the host's next address gets a turn.
_STALL_SECONDS = 2  # Until then, an attempt under way says less than the last one that failed.
_SILENCE = "nothing answers there (is a firewall in the way?)"
_VALIDITY_CODES = 9, 10  # OpenSSL's "not yet valid" and "has expired".


class _Refusal(Exception):
    """TLS worked, but the other end is not what we want."""


class Call:
    """Dials a peer until it is READY. `trouble` says what stands in the way."""

    def __init__(self, credentials: Credentials, peer: str, channel: str | None) -> None:
        """Without a channel, this is a ping."""
        self._credentials, self._peer, self._channel = credentials, peer, channel
        self._address = credentials.cluster.members[peer].address
        self._failure, self._stall, self._began = "", _SILENCE, 0.0
        self.steps = self._persist()

    @property
    def trouble(self) -> str:
        is_stalled = not self._failure or time.monotonic() > self._began + _STALL_SECONDS
        cause = self._stall if self._stall and is_stalled else self._failure
        return f"cannot be reached at {spelled(self._address)}: {cause}"

    def _persist(self) -> Generator[Link | None]:
        for attempt in itertools.count():
            self._began, self._stall = time.monotonic(), _SILENCE
            try:
                with contextlib.ExitStack() as cleanup:
                    connection = yield from self._connect(attempt, cleanup)
                    link = Link(connection, self._credentials.client, self._peer)
                    yield from self._introduce(link)
                    cleanup.pop_all()
                yield link
                return
            except (OSError, LinkEnded, PeerError, _Refusal) as error:
                self._failure, self._stall = self._explain(error.__cause__ or error), ""
            resume = time.monotonic() + min(0.01 * (attempt + 1), _REDIAL_SECONDS)
            while time.monotonic() < resume:
                yield None

    def _connect(
        self, attempt: int, cleanup: contextlib.ExitStack
    ) -> Generator[None, None, socket.socket]:
        choices = socket.getaddrinfo(*self._address, type=socket.SOCK_STREAM)
        family, _, _, _, address = choices[attempt % len(choices)]
        connection = cleanup.enter_context(socket.socket(family))
        connection.setblocking(False)
        code, writable = connection.connect_ex(address), select.poll()
        writable.register(connection, select.POLLOUT)
        deadline = time.monotonic() + _CONNECT_SECONDS
        while code == errno.EINPROGRESS:
            if writable.poll(0):
                code = connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            elif time.monotonic() > deadline:
                code = errno.ETIMEDOUT
            else:
                yield
        if code:
            raise OSError(code, os.strerror(code))
        return connection

    def _introduce(self, link: Link) -> Generator[None]:
        while not link.shake_hands():
            self._stall = "something listens there, but does not answer"
            yield
        if (found := self._credentials.identify(link)) != self._peer:
            raise _Refusal(f"{found or 'a stranger'} answers there; check the addresses")
        if link.tls.selected_alpn_protocol() != PROTOCOL:
            raise _Refusal("what answers there is a worker, or another version of Tercet")
        if self._channel is None:
            link.send(PING)
        else:
            link.send(HELLO, [self._channel.encode()])
        link.expect(READY)
        while not link.advance():
            self._stall = "it is up, but has not started this run"
            link.flush()
            yield

    def _explain(self, error: BaseException) -> str:
        match error:
            case ssl.SSLCertVerificationError(verify_code=code) if code in _VALIDITY_CODES:
                return f"its {error.verify_message} by this machine's clock"
            case ssl.SSLCertVerificationError():
                return "its certificate is not the one that this cluster file lists"
            case ssl.SSLError(reason="SSLV3_ALERT_CERTIFICATE_EXPIRED"):
                return f"by its clock, the certificate of {self._credentials.name} has expired"
            case ssl.SSLError(reason=str(reason)) if any(
                word in reason for word in ("UNKNOWN_CA", "CERTIFICATE", "DECRYPT_ERROR")
            ):
                name = self._credentials.name
                return f"it refuses the certificate of {name}; its cluster file must list that one"
            case ssl.SSLError() | PeerError():
                return "what answers there does not speak Tercet's protocol"
            case ConnectionRefusedError():
                return "nothing listens there"
            case TimeoutError():
                return _SILENCE
            case OSError():
                return str(error.strerror).lower()
        return str(error) or "it closed the connection"


def answer(link: Link, credentials: Credentials) -> Generator[None, None, str | None]:
    """Returns the channel that a known caller asks for, or None once a ping is answered."""
    while not link.shake_hands():
        yield
    peer = credentials.identify(link)
    if peer is None or link.tls.selected_alpn_protocol() != PROTOCOL:
        raise LinkEnded
    link.peer = peer
    while not (kind := link.peek()):
        if link.drained:
            raise LinkEnded
        yield
    if kind == PING:
        link.send(READY)
        return None
    link.expect(HELLO, None)
    while not link.advance():
        yield
    return link.message.decode(errors="replace")
