"""Moose's textual format, at its logical level."""

from tercet.moose.text.parser import SIZE_LIMIT, read, read_bytes
from tercet.moose.text.writer import digest, write

__all__ = ["SIZE_LIMIT", "digest", "read", "read_bytes", "write"]
