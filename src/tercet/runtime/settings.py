"""Read a TOML file that an operator wrote, such as the cluster file or a worker's job."""

import io
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tercet.ir.errors import InputError

_MOST_BYTES = 2**20


def read_settings(path: Path, version: int, keys: Collection[str]) -> dict[str, Any]:
    """The errors say "it", and leave the file's name to the caller."""
    try:
        with path.open("rb") as stream:
            data = stream.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from None
    if len(data) > _MOST_BYTES:
        raise InputError("it is larger than 1 MiB")
    try:
        settings = tomllib.loads(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read())
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not TOML: {error}") from None
    found = settings.get("version")
    if type(found) is not int or found < 1:
        raise InputError(f"it must start with the line: version = {version} (without quotes)")
    if found > version:
        raise InputError(f"it has version {found}, which needs a newer Tercet")
    allow_only(settings, ["version", *keys], "a setting")
    return settings


def allow_only(table: Mapping[str, Any], known: Collection[str], what: str) -> None:
    """A misspelt line must not pass for a restriction."""
    if unknown := [key for key in table if key not in known]:
        raise InputError(f"{unknown[0]!r} is not {what}; those are: {', '.join(known) or 'none'}")
