"""Turn what a user passes into arrays, counts and axes, or say which argument is wrong."""

import operator
from typing import Any

import numpy as np

from tercet.expr.tree import bit_pattern, from_pattern
from tercet.ir.arrays import plain_array
from tercet.ir.errors import InputError
from tercet.ir.types import Array, Shape

# Sets of types, as kinds and sizes in bytes, with the words for them in an error.
ANY = "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8", "booleans, integers or floats of up to 64 bits"
NUMBERS = "i1 i2 i4 i8 u1 u2 u4 u8 f4 f8", "integers, float32 or float64"
FLOATS = "f4 f8", "float32 or float64"
QUANTISED = "i1 i2 i4", "int8, int16 or int32"
INTEGERS = "i1 i2 i4 i8 u1 u2 u4 u8", "integers"
CONDITIONS = "b1 i1 u1", "booleans or one-byte integers"


def array(value: Any, name: str, types: tuple[str, str] = ANY) -> Array:
    """In this processor's byte order."""
    found = value if type(value) is np.ndarray else plain_array(value, name)
    dtype = found.dtype
    if f"{dtype.kind}{dtype.itemsize} " not in f"{types[0]} ":
        raise InputError(f"{name} must hold {types[1]}, not {dtype}")
    return found if dtype.isnative else found.astype(dtype.newbyteorder())


def alike(attribute: str, **arrays: Array) -> None:
    if len({getattr(x, attribute) for x in arrays.values()}) > 1:
        found = ", ".join(f"{name} has {getattr(x, attribute)}" for name, x in arrays.items())
        raise InputError(f"the operands must have one {attribute}, but {found}")


def element(value: Any, name: str, dtype: np.dtype[Any] | None = None) -> Array:
    """One element, with no axes. A float is rounded to the type; an integer type must hold it."""
    found = array(value, name)
    if found.size != 1:
        raise InputError(f"{name} must be one element, not {found.size}")
    if dtype is None or dtype == found.dtype:
        return found.reshape(())
    try:
        held = np.array(from_pattern(bit_pattern(found.item(), dtype), dtype), dtype)
    except InputError:
        held = None
    if held is None or np.isinf(held) != np.isinf(found):
        raise InputError(f"{name} is {found.item()}, which {dtype} cannot hold")
    return held


def integers(values: Any, name: str) -> Shape:
    """A list of them, or one alone."""
    try:
        return tuple(map(operator.index, values if np.iterable(values) else [values]))
    except TypeError:
        raise InputError(f"{name} must be integers, not {values!r:.80}") from None


def counts(values: Any, name: str, rank: int | None = None) -> Shape:
    """One for each axis."""
    found = integers(values, name)
    if rank is not None and len(found) != rank:
        raise InputError(f"{name} must have one entry for each of {rank} axes, not {len(found)}")
    if min(found, default=0) < 0:
        raise InputError(f"{name} cannot be negative: {found}")
    return found


def axes(values: Any, name: str, rank: int) -> Shape:
    """Distinct axes. A negative one counts from the end."""
    given = integers(values, name)
    for axis in given:
        if not -rank <= axis < rank:
            raise InputError(f"{name} names axis {axis}, but the source has {rank} axes")
    found = tuple(axis % rank for axis in given)
    if len(set(found)) < len(found):
        raise InputError(f"{name} names an axis twice: {given}")
    return found


def allocate(shape: Shape, dtype: np.dtype[Any]) -> Array:
    try:
        return np.empty(shape, dtype)
    except (ValueError, MemoryError) as error:
        raise InputError(f"a result of shape {shape} is too large: {error}") from None
