"""The cluster file: each party's address and pinned certificate. It holds nothing secret."""

from __future__ import annotations

import re
import ssl
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tercet.ir.errors import InputError, TraceError
from tercet.ir.placements import Host

VERSION = 1
_MOST_BYTES = 2**20
Address = tuple[str, int]


@dataclass(frozen=True)
class Member:
    address: Address
    certificate: str  # PEM text
    worker: Address | None = None


@dataclass(frozen=True)
class Cluster:
    path: Path
    members: Mapping[str, Member]

    @classmethod
    def load(cls, path: Path) -> Cluster:
        try:
            with open(path, "rb") as stream:
                return cls(Path(path), _members(_document(stream.read(_MOST_BYTES + 1))))
        except OSError as error:
            raise InputError(f"cannot read the cluster file {path}: {error.strerror}") from None
        except InputError as error:
            raise InputError(f"cannot use the cluster file {path}: {error}") from None

    def key_path(self, name: str) -> Path:
        return self.path.with_name(f"{name}.key")


def checked_name(name: str) -> str:
    try:
        return Host(name).name
    except TraceError as error:
        raise InputError(error.reason) from None


def parse_address(text: object) -> Address:
    pattern = r"(?:\[([\w:.%]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)):(\d{1,5})"
    match = re.fullmatch(pattern, text, re.ASCII) if isinstance(text, str) else None
    if not match or not 0 < int(match[3]) < 2**16:
        raise InputError(f'an address is "host:port", or "[IPv6]:port", not {text!r}')
    return match[1] or match[2], int(match[3])


def spelled(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def entry(name: str, address: str, certificate: str) -> str:
    """One party's block of the file."""
    key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else f'"{name}"'
    return f'[parties.{key}]\naddress = "{address}"\ncertificate = """\n{certificate}"""\n'


def _document(data: bytes) -> dict[str, Any]:
    if len(data) > _MOST_BYTES:
        raise InputError("it is larger than 1 MiB")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not TOML: {error}") from None


def _members(document: dict[str, Any]) -> dict[str, Member]:
    version, parties = document.get("version"), document.get("parties")
    if version is None:
        raise InputError(f"it must start with the line: version = {VERSION}")
    if version != VERSION:
        raise InputError(f"it has version {version!r}, and this Tercet reads version {VERSION}")
    _allow_only(document, "version", "parties")
    if not isinstance(parties, dict) or not parties:
        raise InputError("it has no [parties.NAME] block")
    members, owners = {}, dict[object, str]()
    for name, table in parties.items():
        try:
            members[checked_name(name)] = member = _member(table)
        except InputError as error:
            raise InputError(f"in the block of {name!r}, {error}") from None
        for what, value in ("address", member.address), ("certificate", member.certificate):
            if owners.setdefault(value, name) != name:
                raise InputError(f"{owners[value]} and {name} have the same {what}")
    return members


def _member(table: Any) -> Member:
    if not isinstance(table, dict):
        raise InputError("there must be an address and a certificate")
    _allow_only(table, "address", "certificate", "worker")
    if missing := [key for key in ("address", "certificate") if key not in table]:
        raise InputError(f"the {missing[0]} is missing")
    worker = parse_address(table["worker"]) if "worker" in table else None
    return Member(parse_address(table["address"]), _certificate(table["certificate"]), worker)


def _certificate(text: Any) -> str:
    """In one spelling, however it was indented or wrapped, so that equal ones compare equal."""
    try:
        data = ssl.PEM_cert_to_DER_cert(str(text).strip())
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).load_verify_locations(cadata=data)
        if context.cert_store_stats()["x509"] == 1 and text.count("-----BEGIN") == 1:
            return ssl.DER_cert_to_PEM_cert(data)
    except (ValueError, ssl.SSLError):
        pass
    raise InputError("the certificate must be the whole text of one NAME.crt from `tercet keygen`")


def _allow_only(table: dict[str, Any], *keys: str) -> None:
    if unknown := [key for key in table if key not in keys]:
        raise InputError(f"{unknown[0]!r} is no setting; there are: {', '.join(keys)}")
