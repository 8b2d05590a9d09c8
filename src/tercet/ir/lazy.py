"""Public names that a package loads at first use, so that `import tercet` does not pay for them."""

import importlib
from collections.abc import Callable
from typing import Any


def lazy_names(
    namespace: dict[str, Any], *modules: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Its `__getattr__` and `__dir__`. Each name in its `__all__` is in one of `modules`."""
    package = namespace["__name__"]

    def find(name: str) -> Any:
        if name not in namespace["__all__"]:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        homes = (vars(importlib.import_module(f"{package}.{module}")) for module in modules)
        return namespace.setdefault(name, next(home[name] for home in homes if name in home))

    return find, lambda: sorted({*namespace, *namespace["__all__"]})
