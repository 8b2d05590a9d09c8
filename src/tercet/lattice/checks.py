"""What the public functions ask of their arrays."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import UINT64, Array, Shape
from tercet.kernels.public.checks import INTEGERS
from tercet.kernels.public.checks import array as array_of
from tercet.lattice.limits import modulus


def moduli(values: Any) -> tuple[int, ...]:
    if not isinstance(values, Sequence | np.ndarray) or getattr(values, "ndim", 1) != 1:
        raise InputError(f"moduli is a list of integers, not {values!r:.60}")
    return tuple(map(modulus, values))


def words(x: Any, name: str) -> Array:
    """A C-contiguous uint64 array. It is the caller's own where that is one already."""
    array = array_of(x, name, INTEGERS)
    if array.dtype.kind == "i" and array.min(initial=0) < 0:
        raise InputError(f"{name} has negative values; lattice.reduce gives their residues")
    return np.asarray(array, UINT64, order="C")


def refuse_unreduced(x: Array, q: int, name: str) -> NoReturn:
    """The message has the place but not the value, which may be a secret."""
    place = [int(k) for k in np.unravel_index(np.argmax(x >= q), x.shape)]
    raise InputError(
        f"{name}{place or ''} is not below its modulus {q}; lattice.reduce gives the residues"
    )


def residues(x: Any, q: int, name: str) -> Array:
    array = words(x, name)
    if array.max(initial=0) >= q:
        refuse_unreduced(array, q, name)
    return array


def in_residues(x: Any, moduli: Sequence[int], name: str, *axes: int) -> Array:
    """An array of shape (..., *axes, moduli, n), each row reduced by its own modulus."""
    array, wanted = words(x, name), (*axes, len(moduli))
    if array.shape[-len(wanted) - 1 : -1] != wanted:
        listed = ", ".join(map(str, wanted))
        raise InputError(f"{name} must have the shape (..., {listed}, n), not {array.shape}")
    largest = array.max(axis=(*range(array.ndim - 2), -1), initial=0)
    for k, q in enumerate(moduli):
        if largest[k] >= q:
            refuse_unreduced(array * (np.arange(len(moduli)) == k)[:, None], q, name)
    return array


def common_shape(*arrays: Array) -> Shape:
    try:
        return np.broadcast_shapes(*(x.shape for x in arrays))
    except ValueError:
        raise InputError(f"arrays of shapes {[x.shape for x in arrays]} do not broadcast") from None


def ciphertexts(a: Any, b: Any, listed: Any) -> tuple[Array, Array, tuple[int, ...]]:
    """The arguments of a dyadic product, with their leading axes broadcast."""
    if not (qs := moduli(listed)):
        raise InputError("a dyadic product needs at least one modulus")
    a, b = in_residues(a, qs, "a", 2), in_residues(b, qs, "b", 2)
    if a.shape[-1] != b.shape[-1]:
        raise InputError(f"a has {a.shape[-1]} coefficients and b has {b.shape[-1]}")
    if a.shape != b.shape:
        shape = common_shape(a, b)
        a, b = np.broadcast_to(a, shape), np.broadcast_to(b, shape)
    return a, b, qs
