"""The runtime on which a call of a computation runs."""

from typing import Any

_current: Any = None


def get_current_runtime() -> Any:
    return _current


def set_current_runtime(runtime: Any) -> None:
    global _current
    _current = runtime


class Runtime:
    def set_default(self) -> None:
        set_current_runtime(self)
