"""What a fused loop means, in plain NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.expr import aes, meanings, packing
from tercet.expr.loop import Code, Step
from tercet.expr.ops import OPS
from tercet.ir.types import UINT64, Array


def run(code: Code, arguments: Sequence[int], count: int, operands: Sequence[Array]) -> None:
    """Run a loop over `count` elements. Operands are arrays of bytes."""
    values: list[Array] = []
    with np.errstate(all="ignore"):
        for step in code.steps:
            value = _step(code, step, [values[k] for k in step.args], arguments, count, operands)
            values.append(value if value.shape == (count,) else np.broadcast_to(value, count))
    for kind, slot, trees, key_slot in code.sinks:
        target, results = operands[slot], [values[k] for k in trees]
        if kind == "flag":
            target.view(UINT64)[:] |= np.bitwise_or.reduce(results[0])
        elif kind == "digest":
            key = operands[key_slot][: aes.KEY_BYTES].tobytes()
            target.view(UINT64)[:] ^= aes.reference_digest(key, int(results[0][0]), results[1])
        elif results[0].dtype == UINT64:
            target[:] = packing.pack(results, code.operands[slot].itemsize)
        else:
            target.view(results[0].dtype)[:] = results[0]


def _step(
    code: Code,
    step: Step,
    args: list[Array],
    arguments: Sequence[int],
    count: int,
    operands: Sequence[Array],
) -> Array:
    slot: int
    limb: int
    match step.op:
        case "constant":
            return _from_bits(step.value, step.dtype)
        case "argument":
            return _from_bits(arguments[step.value], step.dtype)
        case "index":
            return np.arange(count, dtype=UINT64)
        case "load":
            slot, limb = step.value
            layout, itemsize = code.operands[slot]
            if layout == "bits":
                return np.unpackbits(operands[slot], count=count, bitorder="little").astype(UINT64)
            if step.dtype == UINT64:
                return np.asarray(packing.unpack(operands[slot], itemsize)[limb])
            return np.array(operands[slot].view(step.dtype))
        case "stream":
            key = operands[step.value][: aes.KEY_BYTES].tobytes()
            return aes.reference_stream(key, int(args[0][0]), count)
        case "cast":
            return meanings.cast(args[0], step.dtype)
        case "convert":
            return args[0].astype(step.dtype)
        case "bitcast":
            return args[0].view(step.dtype)
    return np.asarray(OPS[step.op].reference(*args), step.dtype)


def _from_bits(pattern: int, dtype: np.dtype[Any]) -> Array:
    return np.frombuffer(pattern.to_bytes(dtype.itemsize, "little"), dtype)
