"""One channel's links to its peers. The thread that runs the program does all of their I/O."""

from __future__ import annotations

import select
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from tercet.ir.errors import InputError, PeerError, TercetError
from tercet.runtime.network import frames
from tercet.runtime.network.frames import BYE, DATA, LIMITS, MESSAGE, READY, STOP
from tercet.runtime.network.handshake import Call
from tercet.runtime.network.link import Link, LinkEnded, Parts

if TYPE_CHECKING:
    from tercet.runtime.network.endpoint import Endpoint

_WAIT_MILLISECONDS = 50
_DIAL_MILLISECONDS = 4
# What the other peer has already sent may show the cause of a stop, so it gets time to arrive.
_GRACE_SECONDS = 0.5
_KEEP_ALIVE_SECONDS = 15  # Between runs, so that a firewall does not forget the link.


class Links:
    """A run is `connect`, any number of `swap` and `exchange`, and then `finish` or `abort`."""

    def __init__(self, endpoint: Endpoint, channel: str) -> None:
        self._endpoint, self._channel = endpoint, channel
        self._lock = threading.Lock()  # Held by whichever thread uses the links.
        self._kept: dict[str, Link] = {}  # Between runs.
        self._active: dict[str, Link] = {}  # In this run.
        self._heard_at: dict[str, float] = {}
        self._kept_alive_at = time.monotonic()
        self._due = False  # The endpoint's clock has ticked, so a round needs no clock of its own.
        self._interrupted = self._closed = False

    def connect(self, peers: Sequence[str]) -> None:
        """Return when all these peers have started a run on this channel too."""
        with self._lock:
            self._require_running()
            self._drop_ended()
            calls: dict[str, Call] = {}
            try:
                self._gather([peer for peer in peers if peer not in self._active], calls)
            finally:
                for call in calls.values():
                    call.steps.close()

    def exchange(self, sends: Mapping[str, Parts], receives: Mapping[str, Parts | None]) -> None:
        """One round: at most one frame to and from each peer. Fills the parts of `receives`."""
        if sends or receives or self._due:
            self._transfer(DATA, sends, receives)

    def swap(self, messages: Mapping[str, bytes]) -> dict[str, bytes]:
        """Give each of these peers a message, and get one from each."""
        if any(len(data) > LIMITS[MESSAGE] for data in messages.values()):
            raise InputError("the description of this run is longer than 1 MiB")
        links = dict(self._active)
        self._transfer(MESSAGE, {p: [x] for p, x in messages.items()}, dict.fromkeys(messages))
        return {peer: bytes(links[peer].message) for peer in messages}

    def finish(self) -> None:
        """The run went well, so its links can serve the next."""
        with self._lock:
            self._kept |= self._active
            self._active, self._interrupted = {}, False

    def abort(self, kind: str, culprit: str = "") -> None:
        """Tell the peers why this run ends. Its links are in mid-stream, so they end with it."""
        with self._lock:
            self._retire(self._active, STOP, frames.notice(kind, culprit))
            self._interrupted = False

    def interrupt(self) -> None:
        """From any thread: make the current run fail, or the next one if none is under way."""
        self._interrupted = self._due = True

    def close(self) -> None:
        self._closed = self._due = True
        with self._lock:
            self._retire(self._active, STOP, frames.notice("interrupted", ""))
            self._retire(self._kept, BYE)
        self._endpoint.forget(self._channel, self)

    def tick(self) -> None:
        """From the endpoint's thread, which beats for a run that is busy computing."""
        self._due = True
        if self._lock.acquire(blocking=False):
            try:
                self._beat()
                self._drop_ended()
                if time.monotonic() - self._kept_alive_at > _KEEP_ALIVE_SECONDS:
                    self._kept_alive_at = time.monotonic()
                    for link in self._kept.values():
                        link.beat()
            finally:
                self._lock.release()

    def _transfer(
        self, kind: int, sends: Mapping[str, Parts], receives: Mapping[str, Parts | None]
    ) -> None:
        with self._lock:
            if self._due:
                self._inspect()
            links, flowing = self._active, True
            for peer, frame in sends.items():
                flowing &= links[peer].send(kind, frame)
            for peer, parts in receives.items():
                link = links[peer]
                try:  # Most rounds end here: all has left, and each frame comes in one go.
                    flowing &= link.receive(kind, parts, _WAIT_MILLISECONDS * flowing)
                except LinkEnded:
                    raise self._loss(link) from None
            if not flowing:
                self._complete([links[peer] for peer in sends.keys() | receives.keys()])

    def _complete(self, links: list[Link]) -> None:
        """Send and receive by turns, so that two large frames never wait for each other."""
        self._heard_at = dict.fromkeys(self._active, time.monotonic())
        while links := [link for link in links if not self._advance(link)]:
            if self._due:
                self._inspect()
                self._require_signs_of_life(links)
            else:
                _wait(links, _WAIT_MILLISECONDS)

    def _advance(self, link: Link) -> bool:
        sent = link.push()
        try:
            return link.advance() and sent
        except LinkEnded:
            raise self._loss(link) from None

    def _gather(self, missing: list[str], calls: dict[str, Call]) -> None:
        deadline = time.monotonic() + self._endpoint.timeout
        while missing := [peer for peer in missing if not self._join(peer, calls)]:
            if self._due:
                self._inspect(missing)
            if time.monotonic() > deadline:
                raise self._absence(missing, calls)
            joining = [self._active[peer] for peer in missing if peer in self._active]
            _wait(
                joining, _DIAL_MILLISECONDS if len(joining) < len(missing) else _WAIT_MILLISECONDS
            )

    def _join(self, peer: str, calls: dict[str, Call]) -> bool:
        """Take a step towards a link on which both have said READY. The first by name dials."""
        endpoint = self._endpoint
        if (link := self._active.get(peer)) is None:
            link = self._kept.pop(peer, None) or endpoint.claim(self._channel, peer)
            if link is not None:
                link.expect(READY)
            elif endpoint.name < peer:
                if peer not in calls:
                    calls[peer] = Call(endpoint.credentials, peer, self._channel)
                link = next(calls[peer].steps)
            if link is None:
                return False
            calls.pop(peer, None)
            self._active[peer] = link
            link.send(READY)
        try:
            if link.advance():
                return True
            if not endpoint.has_call(self._channel, peer):
                return False
        except LinkEnded:
            pass
        self._active.pop(peer).close()  # It dates from before this run: the peer has restarted.
        return False

    def _inspect(self, joining: Sequence[str] = ()) -> None:
        """Look after all links of the run, also those that this round does not use."""
        self._due = False
        self._require_running()
        self._beat()
        for peer, link in self._active.items():
            if peer in joining:
                continue
            left_in_peace = link.peek() == BYE
            overdue = link.lost_at and time.monotonic() - link.lost_at > _GRACE_SECONDS
            if overdue and not left_in_peace:
                raise self._loss(link)

    def _require_running(self) -> None:
        if self._closed:
            self._due = True
            raise Interrupted("this party's links have been closed")
        if self._interrupted:
            raise Interrupted("the run was interrupted")

    def _require_signs_of_life(self, links: Iterable[Link]) -> None:
        now, timeout = time.monotonic(), self._endpoint.timeout
        for link in links:
            if link.heard:
                link.heard, self._heard_at[link.peer] = False, now
            elif now - self._heard_at[link.peer] > timeout:
                raise PeerError(f"{link.peer} has been silent for {timeout:g} s", link.peer)

    def _beat(self) -> None:
        for link in self._active.values():
            link.beat()

    def _drop_ended(self) -> None:
        for peer, link in list(self._kept.items()):
            if link.has_ended():
                self._kept.pop(peer).close()

    def _retire(self, links: dict[str, Link], kind: int, words: bytes = b"") -> None:
        while links:
            _, link = links.popitem()
            link.say_last(kind, words)
            self._endpoint.see_off(link)

    def _loss(self, link: Link) -> PeerError:
        if (words := link.last_words()) is None:
            return PeerError(f"{link.peer} closed its link in the middle of the run", link.peer)
        members = self._endpoint.credentials.cluster.members
        return frames.read_notice(words, link.peer, self._endpoint.name, members)

    def _absence(self, missing: list[str], calls: dict[str, Call]) -> PeerError:
        def trouble(peer: str) -> str:
            if peer in calls:
                return calls[peer].trouble
            return "has not started this run" if peer in self._active else self._endpoint.unheard()

        troubles = "; ".join(f"{peer} {trouble(peer)}" for peer in missing)
        return PeerError(f"{troubles} (waited {self._endpoint.timeout:g} s)", missing[0])


class Interrupted(TercetError):
    """Another thread of this party stopped the run."""


def _wait(links: Iterable[Link], milliseconds: int) -> None:
    ready = select.poll()
    for link in links:
        ready.register(link.socket, link.interest)
    ready.poll(milliseconds)
