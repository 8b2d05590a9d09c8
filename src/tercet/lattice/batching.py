"""A bounded queue that hands out its pieces of work in batches of like ones."""

import threading
import time
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tercet.ir.errors import InputError


@dataclass
class _Line[Piece]:
    """The pieces that can share a batch, each with its size and its time of arrival."""

    pieces: deque[tuple[Piece, int, float]] = field(default_factory=deque)
    size: int = 0


class BatchQueue[Piece]:
    """Sizes count items. No piece is larger than a batch, and no batch than the capacity."""

    def __init__(self, batch_size: int, capacity: int, patience: float) -> None:
        self.batch_size = min(batch_size, capacity)
        self._capacity, self._patience = capacity, patience
        self._lines: dict[Hashable, _Line[Piece]] = {}  # In the order of their turns.
        self._size = self._expected = self._writers = self._blocked = 0
        self._is_closed = False
        self._lock = threading.Lock()
        self._has_room, self._has_work = (threading.Condition(self._lock) for _ in range(2))

    def expect(self, count: int) -> None:
        with self._lock:
            self._expected = count
            self._has_work.notify_all()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._has_work.notify_all()

    @contextmanager
    def writing(self, *, is_reader: bool) -> Iterator[None]:
        """Readers stay until the block ends, so all of its pieces are served or none is taken."""
        with self._lock:
            if self._is_closed and not is_reader:
                raise InputError("this DevicePool is closed")
            self._writers += 1
        try:
            yield
        finally:
            with self._lock:
                self._writers -= 1
                if self._is_closed:
                    self._has_work.notify_all()

    def put(self, key: Hashable, piece: Piece, size: int, *, is_reader: bool) -> None:
        """Blocks while the queue is full. A reader would wait for itself, so it may overfill it."""
        with self._lock:
            while self._size + size > self._capacity and not is_reader:
                self._blocked += 1
                try:
                    self._has_work.notify_all()
                    self._has_room.wait()
                finally:
                    self._blocked -= 1
            line = self._lines.setdefault(key, _Line())
            line.pieces.append((piece, size, time.monotonic()))
            line.size += size
            self._size += size
            self._expected = max(self._expected - size, 0)
            if not self._expected or line.size >= self.batch_size or len(line.pieces) == 1:
                self._has_work.notify_all()

    def take(self, *, wait: bool) -> list[Piece]:
        """One batch. It is empty if none is due and `wait` is false, or when all work is over."""
        with self._lock:
            while True:
                delays = {key: self._delay(line) for key, line in self._lines.items()}
                for key, delay in delays.items():
                    if delay <= 0:
                        return self._batch(key)
                if not wait or (self._is_closed and not self._writers):
                    return []
                self._has_work.wait(min(delays.values(), default=None))

    def _delay(self, line: _Line[Piece]) -> float:
        """A short batch waits only while more work is promised and can come, and not for long."""
        if line.size >= self.batch_size or not self._expected or self._blocked or self._is_closed:
            return 0
        delay = line.pieces[0][2] + self._patience - time.monotonic()
        if delay <= 0:  # The promise is broken, and must not slow later work.
            self._expected = 0
        return delay

    def _batch(self, key: Hashable) -> list[Piece]:
        line, batch, total = self._lines.pop(key), [], 0
        while line.pieces and total + line.pieces[0][1] <= self.batch_size:
            piece, size, _ = line.pieces.popleft()
            batch.append(piece)
            total += size
        line.size -= total
        self._size -= total
        if line.pieces:
            self._lines[key] = line
        if self._lines:
            self._has_work.notify_all()
        self._has_room.notify_all()
        return batch
