"""The thread pool that all fibers share, and batches of kernel calls that run on it."""

import atexit
import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.native import jit
from tercet.native.builtin import builtin
from tercet.native.processor import Processor, this_processor

SCRATCH = 2**21  # Bytes of working memory for each thread, aligned to 64.
_WORTH_SHARING = 8_000  # Nanoseconds of work in one call.
_CHUNKS_PER_THREAD = 8
_PATIENCE = 10_000  # Polls, a few tenths of a millisecond, before a helper goes back to sleep.


class Native(NamedTuple):
    """A routine and its scalars. Its units of work can be done in any order, on any threads."""

    address: int
    scalars: Sequence[int]
    units: int
    cost: float  # Roughly, in nanoseconds; it only decides whether to use threads.
    uses_scratch: bool = False
    tables: tuple[Array, ...] = ()  # What its scalars point to. Whoever binds it keeps them alive.


def thread_count() -> int:
    """TERCET_THREADS, or else as many as there are cores to run on."""
    if text := os.environ.get("TERCET_THREADS"):
        if not text.isdecimal() or not 0 < int(text) <= 1024:
            raise InputError(f"TERCET_THREADS is a number from 1 to 1024, not {text!r}")
        return int(text)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _render_dispatcher(processor: Processor) -> str:
    pause = "x86.sse2.pause()" if processor.triple.startswith("x86") else "aarch64.hint(i32 1)"
    text = Path(__file__).with_name("dispatch.ll").read_text()
    return text.replace("PAUSE", f"call void @llvm.{pause}")


def aligned(size: int) -> Array:
    """Zeroed bytes that start a cache line. The system provides pages only as they are used."""
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]


class _PerThread(threading.local):
    def __init__(self) -> None:
        self._memory = aligned(SCRATCH)
        self.scratch = self._memory.ctypes.data


this_thread = _PerThread()


class Pool:
    """Helpers that join in on long kernels. A caller never waits for one that has not started."""

    def __init__(self) -> None:
        self.threads = thread_count()
        self.address = jit.address_of(_render_dispatcher, this_processor())
        self._board = np.zeros(24, np.uint64)
        self.board: int = self._board.ctypes.data
        self.dispatch = functools.partial(builtin(self.address), self.board)
        self._asleep = [queue.SimpleQueue[bool]() for _ in range(self.threads - 1)]
        for bell in self._asleep:
            thread = threading.Thread(
                target=self._help, args=(bell, aligned(SCRATCH)), name="tercet-pool", daemon=True
            )
            thread.start()
            atexit.register(thread.join, 1)  # The code must outlive the threads that run it.
            atexit.register(bell.put, False)

    def chunk(self, native: Native) -> int:
        """How many units a thread takes at a time, or 0 if the call is too short to share."""
        if native.cost <= _WORTH_SHARING or native.units == 1 or self.threads == 1:
            return 0
        chunks = min(self.threads * _CHUNKS_PER_THREAD, 2 * int(native.cost) // _WORTH_SHARING)
        return -(-native.units // chunks)

    def wake(self) -> None:
        try:
            while self._asleep:
                self._asleep.pop().put(True)
        except IndexError:  # Another caller woke the last one.
            pass

    def _help(self, bell: queue.SimpleQueue[bool], scratch: Array) -> None:
        while bell.get():
            self.dispatch(0, _PATIENCE, scratch.ctypes.data)
            self._asleep.append(bell)


shared_pool = functools.cache(Pool)
os.register_at_fork(after_in_child=shared_pool.cache_clear)


class Batch:
    """Native calls, each with its operands' addresses, that run in order as one step."""

    def __init__(self, calls: Sequence[tuple[Native, Sequence[int]]]) -> None:
        self._pool = pool = shared_pool()
        table: list[int] = []
        words: list[int] = []
        self.starts: list[int] = []  # Of each call's addresses within `memory`.
        for native, addresses in calls:
            chunk = pool.chunk(native)
            words.append(len(addresses))
            self.starts.append(4 * len(calls) + len(words))
            table += [native.address, 8 * self.starts[-1], native.units, chunk]
            words += [*addresses, *(scalar % 2**64 for scalar in native.scalars)]
        self.memory = np.array(table + words, np.uint64)
        self._tables = [native.tables for native, _ in calls]
        address = self.memory.ctypes.data
        self.memory[1 : len(table) : 4] += address
        self._table, self._is_shared = (address, len(calls)), any(table[3::4])
        self.run: Callable[[], object] = functools.partial(pool.dispatch, *self._table, 0)
        if self._is_shared or any(native.uses_scratch for native, _ in calls):
            self.run = self._run_on_pool

    def _run_on_pool(self) -> None:
        pool = shared_pool()  # After a fork it is a new one, whose helpers are alive.
        if self._is_shared:
            pool.wake()
        pool.dispatch(*self._table, this_thread.scratch)
