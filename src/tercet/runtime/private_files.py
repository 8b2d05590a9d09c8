"""Files that only their owner may read."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from tercet.ir.errors import InputError


def write_private(path: Path, write: Callable[[BinaryIO], None]) -> None:
    """Whole, or not at all."""
    try:
        # Beside the target, since a rename is atomic only within one file system.
        with tempfile.TemporaryDirectory(prefix=".tercet-", dir=path.parent) as staging:
            staged = Path(staging, "file")
            with open(os.open(staged, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as stream:
                write(stream)
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(staged, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def require_private(path: Path) -> None:
    """A group may have access, as when a container's platform mounts a key."""
    if path.stat().st_mode & 0o007:
        raise InputError(f"every user of this machine has access to {path}; run: chmod 600 {path}")
