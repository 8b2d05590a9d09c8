"""Negacyclic transforms of C-contiguous uint64 arrays. Sizes and moduli are not checked."""

from __future__ import annotations

import functools
from contextvars import ContextVar
from typing import TYPE_CHECKING

import numpy as np

from tercet.ir.types import BOOL, Array
from tercet.lattice import llvm_transform, tables
from tercet.lattice.butterflies import Butterflies
from tercet.lattice.residues import NARROW, Digits, best_system, constants
from tercet.native import jit
from tercet.native.array_calls import ArrayCall
from tercet.native.processor import this_processor
from tercet.native.threads import Native

if TYPE_CHECKING:
    from tercet.lattice.pool import DevicePool

LONGEST = 2**17
KEPT_TABLES = 128  # A table has 16 n bytes, so they hold 256 MiB at the very most.
open_pool: ContextVar[DevicePool | None] = ContextVar("open_pool", default=None)


def forward(x: Array, q: int) -> None:
    """In place, along the last axis; on the pool's devices if one is open."""
    _in_place(x, q, False)


def inverse(x: Array, q: int) -> None:
    _in_place(x, q, True)


def _in_place(x: Array, q: int, is_inverse: bool) -> None:
    if (pool := open_pool.get()) and pool.is_open:
        pool.transform_in_place(x, q, is_inverse)
    else:
        prepared(x.shape[-1], q, is_inverse).run(x, x)


class Transform:
    """On the processor, for one size, prime and direction."""

    def __init__(self, n: int, q: int, is_inverse: bool) -> None:
        processor = this_processor()
        passes, system = llvm_transform.Passes.of(processor, n), best_system(processor, q < NARROW)
        if q < NARROW and passes.lanes == 8 and "avx512ifma" in processor.features:
            system = Digits()
        butterflies = Butterflies(system, is_inverse)
        self._n, self._table, self._constants = n, tables.table(butterflies, n, q), constants(q)
        self._address = jit.address_of(llvm_transform.render, processor, butterflies, passes)

    def run(self, source: Array, target: Array) -> bool:
        """Whether every value was reduced. If not, the target holds rubbish."""
        is_unreduced = np.zeros(1, BOOL)
        operands = source, target, is_unreduced, self._table, self._constants
        _call(self._address, self._n, source.size).run(operands)
        return not is_unreduced[0]


prepared = functools.lru_cache(maxsize=KEPT_TABLES)(Transform)


@functools.lru_cache(maxsize=1024)
def _call(address: int, n: int, size: int) -> ArrayCall:
    stages = n.bit_length() - 1
    return ArrayCall(Native(address, [stages], size // n, size * stages / 16, True), 5)
