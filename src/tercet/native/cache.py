"""Machine code on disk, in a folder that only this user may write."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

_CHECKSUM = 32


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


def _folder() -> Path | None:
    """The cache holds code that will run, so a folder that others can write is not used."""
    import platformdirs

    folder = Path(
        os.environ.get("TERCET_CACHE") or platformdirs.user_cache_dir("tercet"), "kernels"
    )
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    return folder if _is_private(status) else None


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(name: str) -> bytes | None:
    """The stored code, unless it is missing, damaged or open to others."""
    if (folder := _folder()) is None:
        return None
    try:
        with open(folder / name, "rb") as file:
            # Whoever may write a parent folder can swap this one after it was checked.
            stored = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    code = stored[_CHECKSUM:]
    return code if stored[:_CHECKSUM] == _checksum(name, code) else None


def write(name: str, code: bytes) -> None:
    """Store code if possible: a full or read-only disk only costs the next run time."""
    if (folder := _folder()) is None:
        return
    with contextlib.suppress(OSError):
        descriptor, draft = tempfile.mkstemp(dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, code) + code)
            os.replace(draft, folder / name)
        except BaseException:
            os.unlink(draft)
            raise
