"""A cluster on this machine, for benchmarks over TLS."""

import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


@contextmanager
def trial_cluster(names: Sequence[str]) -> Iterator[Path]:
    """The path of a cluster file, with each party's key beside it."""
    ports = free_ports(len(names))
    members = [f"{name}=127.0.0.1:{port}" for name, port in zip(names, ports, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tercet", "init", folder, *members]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        yield Path(folder, "cluster.toml")
