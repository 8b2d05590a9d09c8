"""Negacyclic transforms of C-contiguous uint64 arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

import numpy as np

from tercet.ir.types import UINT64, Array, Shape
from tercet.lattice import limits, llvm_transform, tables
from tercet.lattice.butterflies import Butterflies
from tercet.lattice.residues import NARROW, Digits, best_system, constants
from tercet.native import jit
from tercet.native.array_calls import ArrayCall
from tercet.native.processor import this_processor
from tercet.native.threads import Native

if TYPE_CHECKING:
    from tercet.lattice.pool import DevicePool

KEPT = 128  # Transforms. Each keeps a table of 16 n bytes alive, which it may share with others.
# It grows when any thread meets an unreduced value. Sharing it saves each call an allocation.
_ALARMS = np.zeros(1, UINT64)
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
        prepared(x.shape, q, is_inverse)(x, x)


@functools.lru_cache(maxsize=KEPT)
def prepared(shape: Shape, q: int, is_inverse: bool) -> Callable[[Array, Array], bool]:
    """A transform on the processor, from a source to a target that may be the same array.

    It returns False if the source has an unreduced value; the target then holds rubbish.
    """
    limits.require_transform(shape, q)
    n, size, processor = shape[-1], math.prod(shape), this_processor()
    passes, system = llvm_transform.Passes.of(processor, n), best_system(processor, q < NARROW)
    if q < NARROW and passes.lanes == 8 and "avx512ifma" in processor.features:
        system = Digits()
    butterflies, stages = Butterflies(system, is_inverse), n.bit_length() - 1
    address = jit.address_of(llvm_transform.render, processor, butterflies, passes)
    call = ArrayCall(Native(address, [stages], size // n, size * stages / 6, True), 5).run
    table, numbers, alarms = tables.table(butterflies, n, q), constants(q), _ALARMS.data

    def run(source: Array, target: Array) -> bool:
        before = alarms[0]
        call((source, target, _ALARMS, table, numbers))
        return alarms[0] == before or bool(source.max(initial=0) < q)

    return run
