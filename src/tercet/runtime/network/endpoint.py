"""A party's port, and the one thread that answers calls, keeps time and sees links off."""

import collections
import contextlib
import select
import socket
import ssl
import threading
import time
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from tercet.ir.errors import InputError, PeerError
from tercet.runtime.network.cluster import Address, Cluster, spelled
from tercet.runtime.network.frames import HELLO, LIMITS
from tercet.runtime.network.handshake import answer
from tercet.runtime.network.link import Link, LinkEnded
from tercet.runtime.network.links import Links
from tercet.runtime.network.trust import Credentials

_TICK_SECONDS = 0.1
_HANDSHAKE_SECONDS = 10
_CLOSING_SECONDS = 1
_MOST_CALLERS = 64  # That have not yet proved who they are.
_MOST_UNCLAIMED = 256  # For each peer: calls for runs that have not started here.


@dataclass
class _Caller:
    link: Link
    host: str
    deadline: float
    steps: Generator[None, None, str | None]


class Endpoint:
    def __init__(self, name: str, cluster: Cluster, key: Path | None, timeout: float) -> None:
        self.name, self.timeout = name, timeout
        self.credentials = Credentials(name, cluster, key)
        self._listener = _listen(name, cluster.members[name].address)
        self._bell, self._clapper = socket.socketpair()
        self._lock = threading.Lock()  # For the next three.
        self._channels: dict[str, Links] = {}
        self._unclaimed: dict[tuple[str, str], Link] = {}
        self._leaving: dict[Link, float] = {}
        self._callers: dict[int, _Caller] = {}  # By descriptor, oldest first.
        self._refused_at = -float("inf")
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name=f"tercet-{name}", daemon=True)
        self._thread.start()

    def links(self, channel: str) -> Links:
        if len(channel.encode()) > LIMITS[HELLO]:
            raise InputError(f"a channel's name has at most {LIMITS[HELLO]} bytes")
        with self._lock:
            if self._closed:
                raise InputError(f"the party {self.name} has been closed")
            if channel in self._channels:
                raise InputError(f"the channel {channel!r} is open already")
            links = self._channels[channel] = Links(self, channel)
        return links

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed, channels = True, list(self._channels.values())
        for links in channels:
            links.close()
        self._clapper.close()
        self._thread.join()

    def claim(self, channel: str, peer: str) -> Link | None:
        with self._lock:
            return self._unclaimed.pop((channel, peer), None)

    def has_call(self, channel: str, peer: str) -> bool:
        return (channel, peer) in self._unclaimed

    def unheard(self) -> str:
        """What can be said of a peer that should have called."""
        recent = time.monotonic() - self._refused_at < self.timeout
        hint = ", though someone did whose certificates differ from this cluster file's"
        return f"has not called{hint * recent}"

    def see_off(self, link: Link) -> None:
        link.linger()
        with self._lock:
            self._leaving[link] = time.monotonic() + self.timeout

    def forget(self, channel: str, links: Links) -> None:
        with self._lock:
            if self._channels.get(channel) is links:
                del self._channels[channel]

    def _serve(self) -> None:
        next_tick = 0.0
        with self._listener, self._bell:
            while self._bell.fileno() not in (ready := self._wait(next_tick)):
                for descriptor in ready & self._callers.keys():
                    self._attend(descriptor)
                if self._listener.fileno() in ready:
                    self._accept()
                if time.monotonic() >= next_tick:
                    self._tick()
                    next_tick = time.monotonic() + _TICK_SECONDS
        deadline = time.monotonic() + _CLOSING_SECONDS
        for link in [
            *(caller.link for caller in self._callers.values()),
            *self._unclaimed.values(),
        ]:
            link.close()
        while self._leaving:
            self._release(everything=time.monotonic() > deadline)
            time.sleep(0.002)

    def _wait(self, until: float) -> set[int]:
        ready = select.poll()
        for source in self._listener, self._bell:
            ready.register(source, select.POLLIN)
        for descriptor, caller in self._callers.items():
            ready.register(descriptor, select.POLLIN | caller.link.interest)
        return {descriptor for descriptor, _ in ready.poll(max(until - time.monotonic(), 0) * 1000)}

    def _accept(self) -> None:
        try:
            with contextlib.ExitStack() as cleanup:
                connection, (host, *_) = self._listener.accept()
                link = Link(cleanup.enter_context(connection), self.credentials.server)
                cleanup.pop_all()
        except OSError:  # The caller has gone, or descriptors have run out: do not spin on that.
            time.sleep(0.001)
            return
        if len(self._callers) >= _MOST_CALLERS:
            # The busiest host makes room, so that a crowd from elsewhere cannot push a peer out.
            [(busiest, _)] = collections.Counter(
                x.host for x in self._callers.values()
            ).most_common(1)
            self._dismiss(next(key for key, x in self._callers.items() if x.host == busiest))
        deadline, steps = time.monotonic() + _HANDSHAKE_SECONDS, answer(link, self.credentials)
        self._callers[connection.fileno()] = _Caller(link, host, deadline, steps)

    def _attend(self, descriptor: int) -> None:
        try:
            next(self._callers[descriptor].steps)
        except StopIteration as end:
            self._admit(self._callers.pop(descriptor).link, end.value)
        except (OSError, LinkEnded, PeerError) as error:
            if isinstance(error, ssl.SSLError) and any(
                word in str(error.reason) for word in ("CERTIFICATE_VERIFY", "_ALERT_")
            ):
                self._refused_at = time.monotonic()
            self._dismiss(descriptor)

    def _admit(self, link: Link, channel: str | None) -> None:
        if channel is None:
            return self.see_off(link)
        with self._lock:
            if older := self._unclaimed.pop((channel, link.peer), None):
                older.close()
            if sum(peer == link.peer for _, peer in self._unclaimed) < _MOST_UNCLAIMED:
                self._unclaimed[channel, link.peer] = link
            else:
                link.close()

    def _dismiss(self, descriptor: int) -> None:
        self._callers.pop(descriptor).link.close()

    def _tick(self) -> None:
        now = time.monotonic()
        for descriptor in [key for key, caller in self._callers.items() if caller.deadline < now]:
            self._dismiss(descriptor)
        with self._lock:
            channels = list(self._channels.values())
            for key in [key for key, link in self._unclaimed.items() if link.has_ended()]:
                self._unclaimed.pop(key).close()
        for links in channels:
            links.tick()
        self._release()

    def _release(self, everything: bool = False) -> None:
        with self._lock:
            for link, deadline in list(self._leaving.items()):
                if link.linger() or everything or deadline < time.monotonic():
                    link.close()
                    del self._leaving[link]


class ListenError(InputError):
    """A party's address is taken, or is not one of this machine's."""


def _listen(name: str, address: Address) -> socket.socket:
    try:
        family, _, _, _, place = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(place[:2], family=family, backlog=1024)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise ListenError(f"{name} cannot listen on {spelled(address)}: {cause}") from None
    listener.setblocking(False)
    return listener
