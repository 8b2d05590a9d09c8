"""One TLS connection that sends and receives frames, and never waits.

TLS works on memory buffers here. An `ssl` socket makes one system call for each 16 KiB that it
sends and two for each that it receives, which costs more than copying within the cache does.
"""

import contextlib
import select
import socket
import ssl
import time
from collections.abc import Sequence
from typing import Any

from tercet.ir.errors import PeerError
from tercet.runtime.network.frames import (
    BEAT,
    BYE,
    DATA,
    HEADER,
    LIMITS,
    PIECE,
    STOP,
    header,
    rubbish,
)

Parts = Sequence[Any]  # Flat buffers of bytes, which together make one frame.
_RECORD = 2**14 - HEADER  # A frame up to this size fits one TLS record.
_READ_AHEAD = 4 * PIECE  # The most that a peer can make us hold for later rounds.
_BEAT = header(BEAT, 0)
_FORGED = "bytes that fail the checks of TLS"


class LinkEnded(Exception):
    """The awaited frame will not come. `Link.last_words` may say why."""


class Link:
    """One thread at a time may use it."""

    def __init__(self, connection: socket.socket, context: ssl.SSLContext, peer: str = "") -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.socket, self.peer = connection, peer
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_side=not peer)
        self._scratch = memoryview(bytearray(2**12))  # It grows only for a known peer.
        self._readable = select.poll()
        self._readable.register(connection, select.POLLIN)
        self.heard = False  # Set whenever bytes arrive.
        self.lost_at = 0.0  # When the connection was found closed, in either direction.
        self.drained = False  # Nothing more will arrive.

        self._backlog: bytes | memoryview = b""  # Encrypted, and not yet taken by the socket.
        self._unsent: list[memoryview] = []  # The rest of the outgoing frame, last part first.
        self._unsent_kind = self._unsent_size = 0
        self._torn = False  # An exception came in the middle of a piece.

        self.awaited = 0  # The kind of the incoming frame, until it is whole.
        self.message = bytearray()  # The last frame whose length was not known.
        self._unfilled: list[Any] | None = None
        self._unfilled_size = self._piece_left = 0
        self._header = 0  # Read, and not yet acted on.

    def shake_hands(self) -> bool:
        """Whether the handshake is over. A failed one raises `ssl.SSLError` or `LinkEnded`."""
        self.pull()
        try:
            self.tls.do_handshake()
        except ssl.SSLWantReadError:
            if self.drained:
                raise LinkEnded from None
            return False
        finally:
            self.flush()  # After a failure this is the alert, which tells the peer the cause.
        self._scratch = memoryview(bytearray(PIECE))
        return True

    @property
    def sending(self) -> bool:
        return bool(self._backlog or self._unsent_size)

    @property
    def interest(self) -> int:
        """The events of the socket that would let the frames under way go on."""
        return select.POLLOUT * self.sending | select.POLLIN * bool(self.awaited)

    def beat(self) -> None:
        if self.sending:
            self.flush()
        elif not self._torn:
            with contextlib.suppress(ssl.SSLError):  # Whoever reads the link will report it.
                self.send(BEAT)

    def send(self, kind: int, parts: Parts = ()) -> bool:
        """Whether the whole frame has left. If not, `push` goes on with it."""
        size = sum(map(len, parts))
        if size <= _RECORD:
            self.tls.write(b"".join([header(kind, size), *parts]))
            return self.flush()
        self._unsent = [memoryview(part) for part in reversed(parts)]
        self._unsent_kind, self._unsent_size = kind, size
        return self.push()

    def push(self) -> bool:
        """Send one more piece if the socket has room, and say whether all have left."""
        if not self.flush():
            return False
        if self._unsent_size and not self.lost_at:
            self._encrypt_piece()
        return self.flush() and not self._unsent_size

    def flush(self) -> bool:
        """On a lost link all is dropped: what the peer sent before may still explain the loss."""
        try:
            while self._backlog or self._outgoing.pending:
                self._backlog = data = self._backlog or self._outgoing.read()
                if (count := self.socket.send(data)) < len(data):
                    self._backlog = memoryview(data)[count:]
                    return False
                self._backlog = b""
        except BlockingIOError:
            return False
        except OSError:
            self.lost_at = self.lost_at or time.monotonic()
        if self.lost_at:
            self._backlog, self._unsent, self._unsent_size = b"", [], 0
        return True

    def _encrypt_piece(self) -> None:
        self._torn = True
        self.tls.write(header(self._unsent_kind, self._unsent_size))
        room = min(self._unsent_size, PIECE)
        self._unsent_size -= room
        while room:
            part = self._unsent.pop()
            count = self.tls.write(part[:room]) if part else 0
            room -= count
            if count < len(part):
                self._unsent.append(part[count:])
        self._torn = False

    def expect(self, kind: int, parts: Parts | None = ()) -> None:
        """The next frame must be of this kind, and fill these parts, or else `message`."""
        self.awaited = kind
        if parts is None:
            self._unfilled = None
        else:
            self._unfilled, self._unfilled_size = [*parts[::-1]], sum(map(len, parts))

    def receive(self, kind: int, parts: Parts | None, milliseconds: int) -> bool:
        """`expect` a frame, wait once if nothing is at hand, then `take` it.

        A frame that comes as one record skips that bookkeeping, which costs more than TLS does.
        """
        if not self._incoming.pending and not self._header and self._readable.poll(milliseconds):
            self.pull()
        try:
            if parts is not None:
                size = sum(map(len, parts))
                if self._next_header() == size << 8 | kind and self.tls.pending() == size:
                    for part in parts:
                        self.tls.read(len(part), part)
                    self._header = 0
                    return True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            raise rubbish(self.peer, _FORGED) from error
        self.expect(kind, parts)
        return self.take()

    def advance(self) -> bool:
        """`take`, with whatever more has arrived."""
        return self.take() or (self.pull() and self.take())

    def pull(self) -> bool:
        """Move what has arrived out of the socket, and say whether there was any."""
        if self.drained or self._incoming.pending > _READ_AHEAD:
            return False
        try:
            count = self.socket.recv_into(self._scratch)
        except BlockingIOError:
            return False
        except OSError:
            count = 0
        if not count:
            self.drained, self.lost_at = True, self.lost_at or time.monotonic()
            return False
        self._incoming.write(self._scratch[:count])
        self.heard = True
        return True

    def take(self) -> bool:
        """Decrypt what was pulled, straight into the parts, and say whether the frame is whole."""
        read: Any = self.tls.read  # Given a buffer, it returns a count.
        try:
            while self.awaited:
                parts = self._unfilled if self._piece_left else self._begin_piece()
                assert parts is not None
                while self._piece_left:
                    part = parts[-1]
                    count = read(self._piece_left, part)  # At most what the part has room for.
                    self._piece_left -= count
                    if count == len(part):
                        parts.pop()
                    elif count:
                        parts[-1] = memoryview(part)[count:]
                    else:
                        raise LinkEnded
                if not self._unfilled_size:
                    self.awaited = 0
        except ssl.SSLWantReadError:
            if self.drained:
                raise LinkEnded from None
            return False
        except ssl.SSLError as error:
            raise rubbish(self.peer, _FORGED) from error
        return True

    def _begin_piece(self) -> list[Any]:
        size, kind = divmod(self._next_header(), 256)
        if kind != self.awaited:
            raise LinkEnded if kind in (STOP, BYE) else rubbish(self.peer)
        if self._unfilled is None:
            if size > LIMITS[kind]:
                raise rubbish(self.peer, "a message that is too long")
            self.message = bytearray(size)
            self._unfilled, self._unfilled_size = [self.message], size
        if size != self._unfilled_size:
            raise rubbish(self.peer)
        self._header, self._piece_left = 0, min(size, PIECE)
        self._unfilled_size -= self._piece_left
        return self._unfilled

    def _next_header(self) -> int:
        while not self._header:
            data = self.tls.read(HEADER)
            if not data:
                raise LinkEnded
            if len(data) < HEADER or not DATA <= data[0] <= BYE:
                raise rubbish(self.peer)
            if data != _BEAT:
                self._header = int.from_bytes(data, "little")
        return self._header

    def peek(self) -> int:
        """The kind of the next frame, if it has begun to arrive. Heartbeats are used up."""
        while self.pull():
            pass
        try:
            return 0 if self._piece_left else self._next_header() % 256
        except ssl.SSLWantReadError, LinkEnded:
            return 0
        except ssl.SSLError as error:
            raise rubbish(self.peer, _FORGED) from error

    def has_ended(self) -> bool:
        """Whether a link that no run uses is of no use to the next."""
        try:
            return self.peek() in (STOP, BYE) or self.drained
        except PeerError:
            return True

    def last_words(self) -> bytes | None:
        """Skip the frames that nobody needs any more, to the peer's notice if it sent one."""
        while True:
            try:
                while self._piece_left:
                    if not (skipped := len(self.tls.read(self._piece_left))):
                        return None
                    self._piece_left -= skipped
                size, kind = divmod(self._next_header(), 256)
                if kind == STOP:
                    return self.tls.read(min(size, LIMITS[STOP]))
                self._header, self._piece_left = 0, min(size, PIECE)
            except ssl.SSLWantReadError:
                if not self.pull():
                    return None
            except ssl.SSLError, LinkEnded, PeerError:
                return None

    def say_last(self, kind: int, data: bytes = b"") -> None:
        """In place of whatever was still to be sent."""
        self._unsent, self._unsent_size, self._unfilled = [], 0, None
        if not self._torn:  # Otherwise the peer would take these bytes for shares.
            with contextlib.suppress(ssl.SSLError):
                self.send(kind, [data])

    def linger(self) -> bool:
        """Whether the peer has closed too. To close sooner could destroy what it has not read."""
        if self.flush():
            with contextlib.suppress(OSError):
                self.socket.shutdown(socket.SHUT_WR)
        self._incoming.read()
        self.pull()
        return self.drained

    def close(self) -> None:
        self.socket.close()
