"""The rounds of AES-128, as one loop that expands the key on its way.

Within, a block has the axes (bit, column, row, block), with the lowest bit first.
"""

import functools
import itertools
from typing import Any

import numpy as np

import tercet as tc
from tercet.ir.types import Array
from tercet.moose.aes.linear import bits_of, mapped
from tercet.moose.aes.sbox import substituted, times

_ROUNDS = 10


def encrypt(key: Any, block: Any) -> Any:
    """Both are booleans of shape (128, n): bytes in order, each from its highest bit.

    One key, of shape (128, 1), may serve all blocks.
    """
    key, block = (np.moveaxis(x.reshape(4, 4, 8, -1)[:, :, ::-1], 2, 0) for x in (key, block))
    constants = np.zeros((_ROUNDS, 8, 4, 1), bool)
    powers_of_two = itertools.accumulate([1] + [2] * (_ROUNDS - 1), times)
    constants[:, :, 0, 0] = bits_of(np.array(list(powers_of_two))).T
    mixes = np.arange(_ROUNDS) < _ROUNDS - 1

    def step(index: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        return _round(*carry, tc.constant(constants)[index], tc.constant(mixes)[index])

    _, block = tc.fori_loop(0, _ROUNDS, step, (key, block ^ key))
    return np.moveaxis(block, 0, 2)[:, :, ::-1].reshape(128, -1)


def _round(key: Any, state: Any, constant: Any, mixes: Any) -> tuple[Any, Any]:
    """The key's four S-boxes go with the state's, and so take no rounds of their own."""
    rotated = np.roll(key[:, 3], -1, axis=1)
    shifted = np.stack([np.roll(state[:, :, row], -row, axis=1) for row in range(4)], axis=2)
    boxes = substituted(np.concatenate([rotated.reshape(8, -1), shifted.reshape(8, -1)], axis=1))
    word, state = np.split(boxes, [rotated.size // 8], axis=1)
    word, state = word.reshape(rotated.shape) ^ constant, state.reshape(shifted.shape)
    key = np.stack([word := word ^ key[:, column] for column in range(4)], axis=1)
    return key, state ^ (_change_by_mixing(state) & mixes) ^ key


def _change_by_mixing(state: Any) -> Any:
    """MixColumns makes a into 2a + 3b + c + d, which is a + 2 (a + b) + (a + b + c + d)."""
    pairs = state ^ np.roll(state, -1, axis=2)
    return mapped(_doubling(), pairs).reshape(state.shape) ^ pairs ^ np.roll(pairs, 2, axis=2)


@functools.cache
def _doubling() -> Array:
    return bits_of(times(2, 1 << np.arange(8)))
