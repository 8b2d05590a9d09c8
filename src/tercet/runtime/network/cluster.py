"""The cluster file: each party's address and pinned certificate. It holds nothing secret."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tercet.ir.errors import InputError, TraceError
from tercet.ir.placements import Host
from tercet.runtime.settings import allow_only, read_settings

VERSION = 1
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
            return cls(path, _members(read_settings(path, VERSION, ["parties"]).get("parties")))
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


def _members(parties: Any) -> dict[str, Member]:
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
    allow_only(table, ["address", "certificate", "worker"], "a party's setting")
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
    except ValueError, ssl.SSLError:
        pass
    raise InputError("the certificate must be the whole text of one NAME.crt from `tercet keygen`")
