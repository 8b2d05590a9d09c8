"""A party's results on their way to a caller: a line of JSON for the nesting, then .npy arrays."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from tercet.ir import nests
from tercet.ir.types import Array
from tercet.runtime.kept import Kept

PARCEL_LIMIT = 4 * 2**30


def pack(results: Any, stream: BinaryIO) -> None:
    arrays: list[Array] = []

    def outline(value: Any) -> Any:
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, Mapping):
            return {str(key): outline(item) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [outline(item) for item in value]
        # Whoever gathered two parts of a kept secret would hold the secret.
        if value is None or isinstance(value, Kept):
            return None
        arrays.append(np.asarray(value))
        return len(arrays) - 1

    stream.write(json.dumps([outline(results), len(arrays)]).encode() + b"\n")
    for array in arrays:
        np.lib.format.write_array(stream, array, allow_pickle=False)


def unpack(stream: BinaryIO) -> Any:
    outline, count = json.loads(stream.readline())
    arrays = [np.lib.format.read_array(stream, allow_pickle=False) for _ in range(count)]
    return nests.transform(lambda index: None if index is None else arrays[index][()], outline)
