"""The operator's record of who ran what, and what it disclosed: one JSON object a line."""

import json
import os
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tercet.ir.errors import InputError

_VERSION = 1


class Log:
    """The file is opened for each entry, so that it can be rotated under a running worker."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self._write(b"")

    def append(self, event: str, **facts: Any) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = {"version": _VERSION, "time": time, "event": event, **facts}
        self._write(json.dumps(entry).encode() + b"\n")

    def _write(self, line: bytes) -> None:
        try:
            with self._lock, open(self.path, "ab", opener=_private) as stream:
                stream.write(line)
                stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            raise InputError(f"cannot write the log {self.path}: {error.strerror}") from None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
