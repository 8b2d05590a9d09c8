"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tercet.frontend.dispatch import implements
from tercet.frontend.primitives import as_number, as_tensor, reshaped, result_type, secret_op
from tercet.ir.errors import TraceError
from tercet.ir.types import BOOL, INT64


@implements(np.matmul, np.linalg.matmul)
def matmul(x: Any, y: Any) -> Any:
    x, y = as_tensor(x), as_tensor(y)
    if (dtype := result_type(x, y)) == BOOL:
        return matmul(x.astype(INT64), y.astype(INT64)) != 0
    if not x.ndim or not y.ndim or x.shape[-1] != y.shape[-min(y.ndim, 2)]:
        raise TraceError(f"the shapes {x.shape} and {y.shape} do not fit a matrix product")
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    rows, length, columns = x.shape[-2:-1], x.shape[-1], y.shape[1:][-1:]
    count, height, breadth = math.prod(batch), math.prod(rows), math.prod(columns)
    if math.prod(y.shape[:-2]) == 1:  # One tall product is faster than a batch.
        count, height = 1, count * height
    else:
        x, y = (
            np.broadcast_to(x, (*batch, *rows, length)),
            np.broadcast_to(y, (*batch, length, *columns)),
        )
    left = reshaped(as_number(x, dtype), (count, height, length))
    right = reshaped(as_number(y, dtype), (count, length, breadth))
    product = secret_op("matmul", left, right, dtype=dtype, shape=(count, height, breadth))
    return reshaped(product, (*batch, *rows, *columns)).copy()
