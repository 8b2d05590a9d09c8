"""What lets a table or a column stand wherever an array can, or say why it cannot."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tercet.frontend.containers import Container, unpacked


class ActsAsArray(Container, NDArrayOperatorsMixin):
    """Operators, NumPy's functions and ndarray's attributes all go to `as_array()`."""

    def __iter__(self) -> Iterator[Any]:
        yield from self.as_array()

    def __bool__(self) -> bool:
        return bool(self.as_array())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.as_array(), digits)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.as_array(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        result = getattr(ufunc, method)(*unpacked(args), **unpacked(keywords))
        return self if keywords.get("out", [None])[0] is self else result

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return function(*unpacked(args), **unpacked(keywords))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.as_array(), name)
