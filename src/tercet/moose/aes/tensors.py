"""Moose's encrypted tensors: each element is a nonce and one block of AES-GCM, with no tag."""

from typing import Any

import numpy as np

import tercet as tc
from tercet.moose.aes.cipher import encrypt

_BLOCK, _NONCE, _FRACTIONAL = 128, 96, 40
_COUNTER = np.arange(_BLOCK - _NONCE) == _BLOCK - _NONCE - 2  # GCM's first block of data is its 2.
_LIMB = 32


def decrypt(key: Any, ciphertext: Any) -> Any:
    """From booleans whose first axis runs over the bits, to the numbers of fixed(24, 40)."""
    for x, length, what in (key, _BLOCK, "key"), (ciphertext, _NONCE + _BLOCK, "tensor"):
        if x.shape[:1] != (length,):
            raise tc.TraceError(f"an AES {what} has a first axis of {length} bits, not {x.shape}")
    shape = np.broadcast_shapes(key.shape[1:], ciphertext.shape[1:])
    ciphertext = _for_each_element(ciphertext, shape)
    key = key.reshape(_BLOCK, 1) if key.size == _BLOCK else _for_each_element(key, shape)
    counter = np.broadcast_to(_COUNTER[:, None], (len(_COUNTER), ciphertext.shape[1]))
    stream = encrypt(key, np.concatenate([ciphertext[:_NONCE], counter]))
    return _number(stream ^ ciphertext[_NONCE:]).reshape(shape)


def _for_each_element(bits: Any, shape: tuple[int, ...]) -> Any:
    spread = np.broadcast_to(np.moveaxis(bits, 0, -1), (*shape, len(bits)))
    return spread.reshape(-1, len(bits)).T


def _number(bits: Any) -> Any:
    """Of two's complement digits, the highest first.

    On a host this is done in floats. Summed from the top, a negative number's ones cancel exactly.
    """
    weights = np.tile(2.0 ** np.arange(_LIMB)[::-1], (_BLOCK // _LIMB, 1))
    weights[0, 0] *= -1
    limbs = np.sum(bits.reshape(*weights.shape, -1) * weights.astype(np.int64)[..., None], axis=1)
    whole = (limbs[0] * 2.0**_LIMB + limbs[1]) * 2.0 ** (2 * _LIMB - _FRACTIONAL)
    return whole + limbs[2] * 2.0 ** (_LIMB - _FRACTIONAL) + limbs[3] * 2.0**-_FRACTIONAL
