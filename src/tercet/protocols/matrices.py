"""What the protocols on square matrices share. All tensors have the shape (batch, n, any)."""

from collections.abc import Callable

import numpy as np

from tercet.ir.placements import NOBODY
from tercet.protocols import control
from tercet.protocols.clear import Clear
from tercet.protocols.normalising import Normalised
from tercet.protocols.numbers import Number


def identity(like: Number) -> Number:
    return Number.public(like.trio, np.eye(like.shape[1], dtype=np.int64)).broadcast(like.shape)


def transposed(x: Number) -> Number:
    return x.view(lambda array: array.swapaxes(1, 2))


def diagonal(x: Number) -> Number:
    """As a column."""
    return x.view(lambda array: array.diagonal(axis1=1, axis2=2)[..., None])


def scaling(x: Number, root: int = 1) -> tuple[Number, Number]:
    """The power of two p that brings x p^root into [2^-root, 1), and 1 / p. Both are 0 if x is."""
    least, most = -x.scale // root + 1, (max(x.bits, 1) - 1 - x.scale) // root + 1
    factor, inverse = Normalised(x).by_exponent(
        lambda exponent: 2 ** (most - exponent // root - 1),
        lambda exponent: 2 ** (exponent // root + 1 - least),
    )
    return factor.shifted(-most), inverse.shifted(least)


def iterated(count: int, step: Callable[[Number], Number], start: Number) -> Number:
    """A loop that stays one. Each step must keep to the scale and the interval of `start`."""

    def body(index: Clear, carries: list[control.Value]) -> list[control.Value]:
        assert isinstance(carries[0], Number)
        result = step(carries[0])
        assert result.scale == start.scale and result.interval <= start.interval
        return [result]

    (last,) = control.repeat(start.trio.verdicts, count, [start], [NOBODY], body)
    assert isinstance(last, Number)
    return last
