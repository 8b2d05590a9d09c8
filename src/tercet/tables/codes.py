"""The 128-bit codes, as pairs of uint64, by which text and IDs are compared.

Text has a BLAKE2b hash as its code. A whole number has its magnitude and its sign, and no text
that hashes to those can be found. Parties compare codes, so they must never change.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from tercet.ir.types import UINT64, Array

if TYPE_CHECKING:
    import polars as pl

WIDTH = 4  # For each text: its code, and that of the whole number that it spells or its own again.
_SPACES = " \t\n\r\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\ufeff"
_WHOLE_NUMBER = r"^[+-]?([0-9]+)(?:\.0*)?$"


def cleaned(texts: pl.Series) -> pl.Series:
    """Without spaces around it, and with one spelling for each accent. Empty text is missing."""
    return texts.str.strip_chars(_SPACES).str.normalize("NFC").replace("", None)


def of_texts(words: Array) -> Array:
    """Of strings and None, as (rows, WIDTH)."""
    import polars as pl

    texts = cleaned(pl.Series(words.tolist(), dtype=pl.String)).fill_null("")
    if texts.approx_n_unique() < len(texts) // 2:  # type: ignore[operator]
        distinct = texts.unique()
        places: Array = texts.cast(pl.Enum(distinct)).to_physical().to_numpy()
        return np.asarray(_of_cleaned(distinct).take(places, 0))
    return _of_cleaned(texts)


def _of_cleaned(texts: pl.Series) -> Array:
    import polars as pl

    hashes = _hashed(texts.cast(pl.Binary).to_list(), b"tercet text")
    digits = texts.str.extract(_WHOLE_NUMBER).cast(pl.UInt64, strict=False)
    magnitudes = digits.fill_null(0).to_numpy()
    is_negative = texts.str.starts_with("-").to_numpy() & (magnitudes > 0)
    numbers = np.column_stack([magnitudes, is_negative])
    is_text: Array = digits.is_null().to_numpy()[:, None]
    chosen = np.where(is_text, hashes, numbers)
    return np.hstack([hashes, chosen])


def of_numbers(values: Array) -> Array:
    """Of whole numbers. The magnitude of the lowest int64 wraps, and the cast undoes that."""
    whole = values if values.dtype == UINT64 else np.nan_to_num(values).astype(np.int64)
    return np.column_stack([np.abs(whole).astype(UINT64), whole < 0])


def combined(*codes: Array) -> Array:
    """One code for each row of several columns."""
    rows = np.hstack(codes).astype("<u8", copy=False)
    return _hashed(rows.view(f"V{16 * len(codes)}").ravel().tolist(), b"tercet columns")


def is_ambiguous(codes: Array) -> np.bool_:
    """Whether different texts spell one number, as 7 and 007 do."""
    if np.all(np.diff(np.sort(codes[:, 2]))):
        return np.False_
    ordered = codes[np.lexsort([codes[:, 3], codes[:, 2]])]
    differs = ordered[1:] != ordered[:-1]
    return np.bool_(np.any(differs[:, :2].any(1) & ~differs[:, 2:].any(1)))


def unmatched_unless(keep: Array, codes: Array, side: int) -> Array:
    """Rows that are not kept get codes that nothing else has: no number has such a sign."""
    own = np.column_stack([np.arange(len(keep)), np.full(len(keep), 2 + side)]).astype(UINT64)
    return np.where(keep[:, None], codes, own)


def _hashed(items: Iterable[bytes], purpose: bytes) -> Array:
    start, digests = hashlib.blake2b(digest_size=16, person=purpose), bytearray()
    for item in items:
        state = start.copy()
        state.update(item)
        digests += state.digest()
    return np.frombuffer(digests, "<u8").astype(UINT64, copy=False).reshape(-1, 2)
