"""Machine code on disk, in a folder that only this user may write."""

import contextlib
import hashlib
import os
import re
import tempfile
from pathlib import Path

LIMIT = 64 * 2**20  # Bytes on disk: over ten thousand kernels.
_CHECKSUM = 32
_BLOCK = 4096
_OWN_FILE = re.compile(r"k[0-9a-f]{64}(\.\w+)?")  # A routine's name, or a draft of it.
_room: dict[Path, int] = {}  # What this process may write before it measures a folder again.


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


def _folder() -> Path | None:
    """The cache holds code that will run, so a folder that others can write is not used."""
    import platformdirs

    try:
        root = os.environ.get("TERCET_CACHE") or platformdirs.user_cache_dir("tercet")
        folder = Path(root, "kernels")
        for each in folder.parent, folder:
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError, RuntimeError:  # The latter, for a user who has no home folder.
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
    with contextlib.suppress(OSError):
        os.utime(folder / name)  # Marks it as used: many disks keep no access times.
    code = stored[_CHECKSUM:]
    return code if stored[:_CHECKSUM] == _checksum(name, code) else None


def write(name: str, code: bytes) -> None:
    """Store code if possible: a full or read-only disk only costs the next run time."""
    if (folder := _folder()) is None:
        return
    with contextlib.suppress(OSError):
        _make_room(folder, _on_disk(_CHECKSUM + len(code)))
        descriptor, draft = tempfile.mkstemp(prefix=f"{name}.", dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, code) + code)
            os.replace(draft, folder / name)
        except BaseException:
            os.unlink(draft)
            raise


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def _make_room(folder: Path, size: int) -> None:
    """Drop the least recently used files, an eighth of the limit ahead, so as to list them seldom.

    Processes that write at the same time can each pass the limit by that eighth for a while.
    The folder may be one that the user had already, so no other file counts or is dropped.
    """
    if _room.get(folder, 0) < size:
        files = []
        for entry in [x for x in os.scandir(folder) if _OWN_FILE.fullmatch(x.name)]:
            with contextlib.suppress(OSError):  # Another process may be dropping files too.
                status = entry.stat(follow_symlinks=False)
                files.append((status.st_mtime_ns, _on_disk(status.st_size), entry.path))
        _room[folder], kept = max(LIMIT // 8, size), 0
        for _, length, path in sorted(files, reverse=True):
            kept += length
            if kept + _room[folder] > LIMIT:
                with contextlib.suppress(OSError):
                    os.unlink(path)
    _room[folder] -= size
