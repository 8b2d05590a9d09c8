"""How ring elements lie in memory and on the wire: little-endian integers of 1 to 16 bytes."""

from collections.abc import Sequence

import numpy as np

from tercet.ir.types import Array
from tercet.native.routine import LANES, WORDS, Routine


def unpack(data: Array, itemsize: int) -> list[Array]:
    """Bytes to 64-bit limbs."""
    table = np.zeros((len(data) // itemsize, 8 if itemsize <= 8 else 16), np.uint8)
    table[:, :itemsize] = data.reshape(-1, itemsize)
    return list(table.view(np.uint64).T)


def pack(limbs: Sequence[Array], itemsize: int) -> Array:
    table = np.zeros((limbs[0].size, 2), np.uint64)
    for k, limb in enumerate(limbs):
        table[:, k] = limb.reshape(-1)
    return table.view(np.uint8)[:, :itemsize].reshape(-1)


def to_integers(data: Array, itemsize: int) -> Array:
    """Bytes to Python integers, which never wrap."""
    limbs = unpack(data, itemsize)
    return np.asarray(sum(limb.astype(object) << 64 * k for k, limb in enumerate(limbs)), object)


def from_integers(values: Array, itemsize: int) -> Array:
    values = np.asarray(values, object).reshape(-1)
    return pack([(values >> shift & 2**64 - 1).astype(np.uint64) for shift in (0, 64)], itemsize)


def load(code: Routine, address: str, itemsize: int) -> list[str]:
    """Load eight elements as limbs. It may read up to 128 bytes."""
    if itemsize in (1, 2, 4, 8):
        kind = f"<8 x i{8 * itemsize}>"
        vector = code.do(f"load {kind}, ptr {address}, align 1")
        return [vector if itemsize == 8 else code.do(f"zext {kind} {vector} to {WORDS}")]
    if itemsize == 16:
        both = code.do(f"load <16 x i64>, ptr {address}, align 1")
        return [code.shuffle("<16 x i64>", both, "poison", range(k, 16, 2)) for k in (0, 1)]
    size = 64 if itemsize < 8 else 128
    if "avx512vbmi" in code.processor.features:
        data = code.do(f"load <{size} x i8>, ptr {address}, align 1")
        starts = [lane * itemsize for lane in range(LANES)]
    else:  # Without a byte permute, load so that no byte has to leave its 16-byte lane.
        each = 2 if itemsize < 8 else 1
        addresses = [code.at(address, lane, itemsize) for lane in range(0, LANES, each)]
        data = code.join(
            [code.do(f"load <16 x i8>, ptr {a}, align 1") for a in addresses], "i8", 16
        )
        starts = [lane // each * 16 + lane % each * itemsize for lane in range(LANES)]
    limbs = []
    for first in range(0, itemsize, 8):
        picks = [at + k if k < itemsize else size for at in starts for k in range(first, first + 8)]
        spread = code.shuffle(f"<{size} x i8>", data, "zeroinitializer", picks)
        limbs.append(code.do(f"bitcast <64 x i8> {spread} to {WORDS}"))
    return limbs


def store(code: Routine, address: str, itemsize: int, limbs: Sequence[str]) -> None:
    """Store eight elements, and not a byte more: another thread may own the next ones."""
    low, high = (*limbs, "zeroinitializer")[:2]
    if itemsize in (1, 2, 4, 8):
        kind = f"<8 x i{8 * itemsize}>"
        data = low if itemsize == 8 else code.do(f"trunc {WORDS} {low} to {kind}")
    elif itemsize == 16:
        kind = "<16 x i64>"
        data = code.shuffle(WORDS, low, high, [k // 2 + k % 2 * 8 for k in range(16)])
    else:
        kind = f"<{8 * itemsize} x i8>"
        low, high = (code.do(f"bitcast {WORDS} {limb} to <64 x i8>") for limb in (low, high))
        picks = [8 * lane + k % 8 + k // 8 * 64 for lane in range(LANES) for k in range(itemsize)]
        data = code.shuffle("<64 x i8>", low, high, picks)
    code.effect(f"store {kind} {data}, ptr {address}, align 1")


def load_one(code: Routine, address: str, itemsize: int, bits: int) -> str:
    """Load one element as an integer of `bits` bits."""
    value = code.do(f"load i{8 * itemsize}, ptr {address}, align 1")
    return _resize(code, value, 8 * itemsize, bits)


def store_one(code: Routine, address: str, itemsize: int, value: str, bits: int) -> None:
    value = _resize(code, value, bits, 8 * itemsize)
    code.effect(f"store i{8 * itemsize} {value}, ptr {address}, align 1")


def load_splat(code: Routine, address: str, itemsize: int) -> list[str]:
    """Load one element into all lanes, as limbs."""
    return [
        code.splat(load_one(code, code.at(address, first, 1), min(itemsize - first, 8), 64))
        for first in range(0, itemsize, 8)
    ]


def _resize(code: Routine, value: str, bits: int, new_bits: int) -> str:
    if bits == new_bits:
        return value
    return code.do(f"{'zext' if bits < new_bits else 'trunc'} i{bits} {value} to i{new_bits}")
