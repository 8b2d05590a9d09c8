"""A secret that stays shared after its run, and the file in which a party stores its part.

Format 1: the line `tercet kept secret 1`; a line of JSON; the party's two parts, in the order of
their holders' sorted names, as little-endian 128-bit integers; the SHA-256 of all that.
"""

import hashlib
import itertools
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.placements import Holders
from tercet.ir.types import RING, Array, Shape
from tercet.runtime.forms import Form
from tercet.runtime.private_files import write_private

SUFFIX = ".kept"
_TITLE, _VERSION = b"tercet kept secret ", 1
_CHECKSUM = 32


@dataclass(frozen=True, eq=False, repr=False)
class Kept:
    """One party's part of a secret, or all three after a run in one process."""

    identity: str  # The same in all parts of one result of one run, and in no others.
    parties: tuple[str, ...]
    type: str  # That of the placement which computed it, for people to read.
    form: Form
    parts: Mapping[Holders, Array]

    @property
    def shape(self) -> Shape:
        return self.form.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.form.dtype

    @property
    def owners(self) -> list[str]:
        """The parties whose parts this holds."""
        return [
            name
            for name in self.parties
            if all(at in self.parts for at in _pairs(self.parties, name))
        ]

    def __repr__(self) -> str:
        owners = ", ".join(self.owners)
        return f"<kept secret {self.identity[:8]}: {self.dtype}{list(self.shape)}, at {owners}>"

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise InputError(
            "a kept secret is not an array; pass it to a computation with inputs={name: placement}"
        )

    def part(self, party: str) -> Kept:
        """What one party holds, which alone says nothing about the value."""
        if party not in self.owners:
            raise InputError(f"this holds the part of {' and '.join(self.owners)}, not of {party}")
        return replace(self, parts={at: self.parts[at] for at in _pairs(self.parties, party)})

    @staticmethod
    def joined(pieces: Sequence[Kept]) -> Kept:
        """Several parties' parts, for a run in one process."""
        if len({(piece.identity, piece.form) for piece in pieces}) > 1:
            raise InputError("these parts were not kept by the same run, so they do not add up")
        return replace(
            pieces[0], parts={at: x for piece in pieces for at, x in piece.parts.items()}
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one party's part, for its owner's eyes only."""
        write_private(Path(path), self.write)

    def write(self, stream: BinaryIO) -> None:
        if len(self.owners) != 1:
            raise InputError(
                "a file holds one party's part; save each with kept.part(name).save(path)"
            )
        header = {
            "identity": self.identity,
            "party": self.owners[0],
            "parties": self.parties,
            "type": self.type,
            "form": self.form.to_json(),
        }
        parts = [self.parts[at].tobytes() for at in _pairs(self.parties, self.owners[0])]
        checksum = hashlib.sha256()
        for chunk in b"%s%d\n%s\n" % (_TITLE, _VERSION, json.dumps(header).encode()), *parts:
            checksum.update(chunk)
            stream.write(chunk)
        stream.write(checksum.digest())

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Kept:
        try:
            with open(path, "rb") as stream:
                title = stream.readline(64)
                if not title.startswith(_TITLE):
                    raise InputError(f"{path} is not a kept secret")
                data = title + stream.read()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        if (version := title.removeprefix(_TITLE).strip()).isdigit() and int(version) > _VERSION:
            raise InputError(f"{path} has format {int(version)}, which needs a newer Tercet")
        try:
            if hashlib.sha256(data[:-_CHECKSUM]).digest() != data[-_CHECKSUM:]:
                raise ValueError("its checksum is wrong")
            _, line, payload = data[:-_CHECKSUM].split(b"\n", 2)
            header = json.loads(line)
            form, parties = Form.from_json(header["form"]), tuple(header["parties"])
            rows = np.frombuffer(payload, RING).reshape(2, math.prod(form.shape))
            parts = dict(zip(_pairs(parties, header["party"]), rows, strict=True))
            return Kept(header["identity"], parties, header["type"], form, parts)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error}") from None


def _pairs(parties: Sequence[str], party: str) -> list[Holders]:
    return [frozenset(pair) for pair in itertools.combinations(sorted(parties), 2) if party in pair]
