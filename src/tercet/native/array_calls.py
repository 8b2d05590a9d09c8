"""Call a routine on NumPy arrays, with as little Python as possible.

Asking arrays for their addresses and layouts takes longer than a kernel on a thousand elements, so
the native side reads them from the fields of NumPy's documented structure.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from tercet.ir.types import Array, Shape
from tercet.native import jit
from tercet.native.builtin import Builtin, builtin
from tercet.native.processor import Processor, this_processor
from tercet.native.routine import Routine
from tercet.native.threads import Native, shared_pool, this_thread

Form = tuple[np.dtype[Any], Shape, Shape]  # Of an array: its type, shape and strides.

_HEAD = 7  # Words: the dispatcher, the counts of words and arrays, and a call as it takes them.


class ArrayCall:
    """Any number of threads may use one at once: each fills in a copy of its words."""

    def __init__(self, native: Native, operands: int) -> None:
        pool = shared_pool()
        self._chunk, self._enter = pool.chunk(native), _entry()
        words = [native.address, 0, native.units, self._chunk, *[0] * operands, *native.scalars]
        words = [pool.address, _HEAD - 4 + len(words), operands, *(x % 2**64 for x in words)]
        self._words, self._tables = np.array(words, np.uint64), native.tables
        self._address: int = self._words.ctypes.data

    def run(self, arrays: tuple[Array, ...]) -> None:
        """The caller vouches for their number, types and layouts."""
        board = 0  # Only a shared call looks at it.
        if self._chunk:
            pool = shared_pool()
            pool.wake()
            board = pool.board
        self._enter(self._address, arrays, board, this_thread.scratch)


class FormCheck:
    """`holds(values)` is true only for a tuple of plain arrays that have exactly these forms."""

    def __init__(self, forms: Sequence[Form]) -> None:
        self._forms = forms  # A dtype is known by its address, so it must stay alive.
        words = [len(forms), id(np.ndarray)]
        for dtype, shape, strides in forms:
            words += [id(dtype), len(shape), *shape, *strides]
        self._words = np.array(words, np.int64)
        self.holds = functools.partial(_check(), self._words.ctypes.data, 0, 0)


@functools.cache
def _check() -> Builtin:
    return builtin(jit.address_of(_render_check, this_processor()), is_test=True)


def _render_check(processor: Processor) -> str:
    text = Template(Path(__file__).with_name("form_check.ll").read_text())
    return text.substitute(header=object.__basicsize__, items=tuple.__basicsize__)


@functools.cache
def _entry() -> Builtin:
    return builtin(jit.address_of(_render_entry, this_processor()))


def _render_entry(processor: Processor) -> str:
    code = Routine(processor)
    length, count = code.words(1, 2)
    copy = code.do(f"alloca i64, i64 {length}")
    code.copy(copy, "%words", length * 8)
    items = code.do(f"inttoptr i64 {code.begin + tuple.__basicsize__} to ptr")
    with code.loop(0, count) as operands:
        array = code.do(f"load ptr, ptr {code.at(items, operands.index, 8)}")
        data = code.do(f"load ptr, ptr {code.at(array, object.__basicsize__, 1)}")
        code.effect(f"store ptr {data}, ptr {code.at(copy, operands.index + _HEAD, 8)}")
    code.effect(f"store ptr {code.at(copy, _HEAD, 8)}, ptr {code.at(copy, 4, 8)}")
    board, call = code.do(f"inttoptr i64 {code.end} to ptr"), code.at(copy, 3, 8)
    code.effect(f"call void {code.pointer(0)}(ptr {board}, ptr {call}, i64 1, ptr {code.scratch})")
    return code.text()
