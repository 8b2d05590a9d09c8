"""Mutual TLS for gRPC, with the keys and pinned certificates that the parties' links use."""

import itertools
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped]
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from tercet.ir.errors import InputError
from tercet.runtime.network import Cluster
from tercet.runtime.network.cluster import checked_name, spelled
from tercet.runtime.private_files import require_private

File = str | os.PathLike[str]
_MOST_BYTES = 2**16


@dataclass(frozen=True)
class Credentials:
    key: bytes = field(repr=False)
    certificate: bytes  # DER, like every certificate here, since that has only one spelling.

    @classmethod
    def load(
        cls, cluster: Cluster, name: str, key: File | None, certificate: File | None = None
    ) -> Credentials:
        """A party's certificate is in the cluster file, and another caller's beside its key."""
        key = Path(key or cluster.key_path(checked_name(name)))
        text = _read(key, "key")
        if name in cluster.members and not certificate:
            own = certificate_of(cluster, name)
        else:
            own = read_certificate(Path(certificate or key.with_suffix(".crt")))
        try:
            public = load_pem_private_key(text, None).public_key()
        except ValueError, TypeError, UnsupportedAlgorithm:
            raise InputError(f"{key} is not a key from `tercet keygen`") from None
        if public != x509.load_der_x509_certificate(own).public_key():
            raise InputError(f"the key {key} does not belong to the certificate of {name}")
        require_private(key)
        return cls(text, own)

    def for_server(self, callers: Mapping[bytes, str]) -> Any:
        """`callers` has a name for each certificate that is let in."""
        _require_distinct(callers)
        pair = self.key, _pem(self.certificate)
        roots = b"".join(map(_pem, callers))
        return grpc.ssl_server_credentials([pair], roots, require_client_auth=True)

    def for_client(self, server: bytes) -> Any:
        return grpc.ssl_channel_credentials(_pem(server), self.key, _pem(self.certificate))


def certificate_of(cluster: Cluster, party: str) -> bytes:
    return ssl.PEM_cert_to_DER_cert(cluster.members[party].certificate)


def read_certificate(path: Path) -> bytes:
    try:
        (certificate,) = x509.load_pem_x509_certificates(_read(path, "certificate"))
    except ValueError:
        raise InputError(f"{path} is not one certificate from `tercet keygen`") from None
    return certificate.public_bytes(Encoding.DER)


def worker_address(cluster: Cluster, party: str) -> str:
    if (address := cluster.members[party].worker) is None:
        raise InputError(f'in {cluster.path}, add worker = "host:port" to the block of {party}')
    return spelled(address)


def _require_distinct(callers: Mapping[bytes, str]) -> None:
    """Of certificates with one subject and no key identifiers, gRPC tries only the first."""
    loaded = [(x509.load_der_x509_certificate(data), name) for data, name in callers.items()]
    for (first, name), (second, other) in itertools.combinations(loaded, 2):
        if first.subject == second.subject and not all(map(_names_its_key, [first, second])):
            raise InputError(
                f"two different certificates, those of {name} and {other}, were made for one "
                "name; have one of them made again with `tercet keygen ANOTHER_NAME`"
            )


def _names_its_key(certificate: x509.Certificate) -> bool:
    return any(isinstance(x.value, x509.AuthorityKeyIdentifier) for x in certificate.extensions)


def _pem(certificate: bytes) -> bytes:
    return ssl.DER_cert_to_PEM_cert(certificate).encode()


def _read(path: Path, what: str) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(_MOST_BYTES)
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from None
