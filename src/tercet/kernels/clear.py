"""Clear work at a host that no other kernel covers: a call to NumPy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tercet.ir.errors import InputError, TercetError
from tercet.ir.source import Source
from tercet.ir.types import Array, Shape
from tercet.kernels.base import Extent, Kernel


@dataclass(frozen=True)
class ClearCall(Kernel):
    """Call a function on arrays of the given types. The last operand takes its result."""

    function: Callable[..., Any]
    types: tuple[tuple[np.dtype[Any], Shape], ...] = field(repr=False)
    source: Source

    overreach = 0

    @property
    def extents(self) -> Sequence[Extent]:
        last = len(self.types) - 1
        return [
            Extent(math.prod(shape), dtype.itemsize, k == last)
            for k, (dtype, shape) in enumerate(self.types)
        ]

    def reference(self, operands: Sequence[Array]) -> None:
        *args, target = (
            data.view(dtype).reshape(shape)
            for data, (dtype, shape) in zip(operands, self.types, strict=True)
        )
        try:
            result = self.function(*args)
        except TercetError:
            raise
        except (ValueError, IndexError, ArithmeticError, np.linalg.LinAlgError) as error:
            raise InputError(f"NumPy refused a host's own values: {error}", self.source) from None
        if np.shape(result) != target.shape:
            raise InputError("the shape of this result depends on the data", self.source)
        np.copyto(target, result, casting="safe")
