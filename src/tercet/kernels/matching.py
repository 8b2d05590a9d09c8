"""The clear work of a join: tagging keys, and pairing equal tags."""

import numpy as np

from tercet.ir.disclosures import Check
from tercet.ir.source import Source
from tercet.ir.types import INT64, UINT64, Array


def tags(seed: Array, order: Array, keys: Array) -> Array:
    """AES of each key, in a given order."""
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    cipher = Cipher(algorithms.AES128(seed.tobytes()), modes.ECB()).encryptor()
    return np.frombuffer(cipher.update(keys.take(order, 0).tobytes()), UINT64).reshape(-1, 2)


def repeats_check(checkers: tuple[str, ...], source: Source) -> Check:
    advice = "drop or aggregate the repeated rows on one side"
    return Check(checkers, "a join's keys", "repeat on at most one side", advice, source)


def count(check: Check, left: Array, right: Array) -> np.int64:
    _, (on_left, on_right) = _groups(check, left, right)
    return np.int64(int(on_left @ on_right))


def pairs(check: Check, left: Array, right: Array, order: Array) -> Array:
    """The left and the right row of each pair. Groups of equal tags come in the given order."""
    groups, counts = _groups(check, left, right)
    many = int(counts[1].max() > 1)
    partners = np.empty(len(counts[0]), INT64)
    partners[groups[1 - many]] = np.arange(len(groups[1 - many]))
    rows = np.flatnonzero(counts[1 - many][groups[many]])
    rows = np.sort(order[groups[many][rows]] << 32 | rows) & 2**32 - 1
    return np.stack([rows, partners[groups[many][rows]]][:: -1 if many else 1])


def distinct_rows(side: int, length: int, pairs: Array) -> Array:
    """Each paired row once, in order, and then enough others to hide how many they are."""
    rows, is_spare = pairs[side], np.ones(length, bool)
    is_spare[rows] = False
    return np.concatenate([rows[_is_new(rows)], np.flatnonzero(is_spare)])[: len(rows)]


def run_starts(side: int, length: int, pairs: Array) -> Array:
    """For each pair, its place among the distinct rows if it is the first, or else one beyond."""
    is_new, size = _is_new(pairs[side]), pairs.shape[1]
    return np.where(is_new, np.cumsum(is_new) - 1, min(length, size) + np.arange(size))


def places(order: Array, picks: Array) -> Array:
    """Where some elements lie once all are in this order."""
    inverse = np.empty(len(order), np.uint32)
    inverse[order] = np.arange(len(order), dtype=np.uint32)
    return inverse.take(picks)


def _groups(check: Check, left: Array, right: Array) -> tuple[list[Array], list[Array]]:
    """For each side, the group of each tag, and how many of its tags each group has."""
    high, low = np.concatenate([left, right]).T.copy()
    order = np.argsort(high)
    if np.any(_is_new(low[order]) > (is_new := _is_new(high[order]))):  # Rare: 64 bits collide.
        order = np.lexsort([low, high])
        is_new = _is_new(high[order]) | _is_new(low[order])
    numbers = np.empty(len(order), INT64)
    numbers[order] = np.cumsum(is_new) - 1
    groups = np.split(numbers, [len(left)])
    counts = [np.bincount(each, minlength=numbers[order[-1]] + 1) for each in groups]
    if all(each.max() > 1 for each in counts):
        raise check.failure()
    return groups, counts


def _is_new(values: Array) -> Array:
    return np.concatenate([[True], values[1:] != values[:-1]])
