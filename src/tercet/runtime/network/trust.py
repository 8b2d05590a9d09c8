"""Whom a party trusts: TLS 1.3 on both sides, with exactly the cluster file's certificates."""

import ssl
import tempfile
from pathlib import Path

from tercet.ir.errors import InputError
from tercet.runtime.network.cluster import Cluster
from tercet.runtime.network.frames import PROTOCOL
from tercet.runtime.network.link import Link
from tercet.runtime.private_files import require_private


class Credentials:
    """A party's key, and the only certificates that it trusts."""

    def __init__(self, name: str, cluster: Cluster, key: Path | None) -> None:
        if name not in cluster.members:
            raise InputError(f"{cluster.path} lists {', '.join(cluster.members)}, but not {name!r}")
        self.name, self.cluster = name, cluster
        self._pinned = {
            ssl.PEM_cert_to_DER_cert(member.certificate): peer
            for peer, member in cluster.members.items()
            if peer != name
        }
        key = key or cluster.key_path(name)
        self.client = self._context(ssl.PROTOCOL_TLS_CLIENT, key)
        self.server = self._context(ssl.PROTOCOL_TLS_SERVER, key)
        self.server.num_tickets = 0  # Every link proves both keys afresh.

    def identify(self, link: Link) -> str | None:
        """By the very bytes of its certificate: one that a pinned key signed is not enough."""
        return self._pinned.get(link.tls.getpeercert(binary_form=True) or b"")

    def _context(self, side: ssl._SSLMethod, key: Path) -> ssl.SSLContext:
        context = ssl.SSLContext(side)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        context.set_alpn_protocols([PROTOCOL])
        for certificate in self._pinned:
            context.load_verify_locations(cadata=certificate)
        with tempfile.NamedTemporaryFile("w") as file:  # The library reads only from a path.
            print(self.cluster.members[self.name].certificate, file=file, flush=True)
            try:
                context.load_cert_chain(file.name, key, password="")
            except ssl.SSLError:
                raise InputError(
                    f"{key} is not the unencrypted private key of the certificate that "
                    f"{self.cluster.path} lists for {self.name}"
                ) from None
            except OSError as error:
                raise InputError(f"cannot read the key {key}: {error.strerror}") from None
        require_private(key)
        return context
