"""`tercet keygen`, `init` and `ping`."""

import contextlib
import math
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from tercet.cli.mistakes import reported
from tercet.cli.options import ClusterFile, KeyFile, PartyName
from tercet.ir.errors import InputError
from tercet.runtime.private_files import write_private

commands = typer.Typer()


@commands.command()
def keygen(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A party, as jobs name it, or a caller.")
    ],
    folder: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The folder for the two files.")
    ] = Path(),
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where this party will listen.")
    ] = None,
) -> None:
    """Make a private key and a certificate, and print a party's block of the cluster file."""
    from tercet.runtime.network.cluster import checked_name, entry, parse_address

    with reported(""):
        if address is not None:
            parse_address(address)
        _prepare(folder, _files_of(checked_name(name)))
        certificate = _write_identity(folder, name)
    key_file, certificate_file = (folder / file for file in _files_of(name))
    typer.echo(f"Wrote {key_file}, which stays on this machine, and {certificate_file}.", err=True)
    if address is None:
        typer.echo(f"A caller gives {certificate_file.name} to the workers' operators.", err=True)
        typer.echo("For a party, each cluster file needs this block, with its address:\n", err=True)
    else:
        typer.echo("Every party adds this block to its cluster file:\n", err=True)
    typer.echo(entry(name, address or "HOST:PORT", certificate))


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    parties: Annotated[list[str], typer.Argument(metavar="NAME=HOST:PORT...")],
) -> None:
    """Write a cluster file and every party's key, for trials on one machine."""
    from tercet.runtime.network.cluster import VERSION, checked_name, entry, parse_address

    with reported(""):
        addresses: dict[str, str] = {}
        for word in parties:
            name, equals, address = word.partition("=")
            if not equals:
                raise InputError(f"give each party as NAME=HOST:PORT, not {word!r}")
            if name in addresses or parse_address(address) in map(
                parse_address, addresses.values()
            ):
                raise InputError(f"{word} repeats the name or the address of another party")
            addresses[checked_name(name)] = address
        _prepare(folder, ["cluster.toml", *(file for x in addresses for file in _files_of(x))])
        blocks = [entry(name, x, _write_identity(folder, name)) for name, x in addresses.items()]
        _write(folder / "cluster.toml", "\n".join([f"version = {VERSION}\n", *blocks]), 0o644)
    typer.echo(f"Wrote {folder / 'cluster.toml'}, and beside it the keys of {', '.join(addresses)}")


@commands.command()
def ping(
    name: PartyName,
    cluster: ClusterFile,
    key: KeyFile = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to keep trying.")
    ] = 10,
) -> None:
    """Try the link to each peer, and say which address or certificate is at fault.

    A peer answers while it runs a job, a worker, or this command.
    """
    from tercet.runtime.network import Cluster, Endpoint
    from tercet.runtime.network.endpoint import ListenError
    from tercet.runtime.network.ping import ping as ping_peers
    from tercet.runtime.network.trust import Credentials

    with reported(""), contextlib.ExitStack() as stack:
        if not 0 < timeout < math.inf:
            raise InputError(f"timeout is a positive number, not {timeout}")
        members = Cluster.load(cluster)
        credentials = Credentials(name, members, key)
        try:
            stack.callback(Endpoint(name, members, key, timeout).close)
            stack.callback(time.sleep, 1)  # So that the peers' own pings get their answer.
        except ListenError as error:
            typer.echo(f"{error}; that is as it should be only if {name} is running already")
        troubles = ping_peers(credentials, timeout)
        for peer, trouble in troubles.items():
            typer.echo(f"{peer} {trouble or 'answers, and both certificates are accepted'}")
    if any(troubles.values()):
        raise typer.Exit(1)


def _files_of(name: str) -> tuple[str, str]:
    return f"{name}.key", f"{name}.crt"


def _prepare(folder: Path, files: Iterable[str]) -> None:
    for file in files:
        if os.path.lexists(folder / file):
            raise InputError(f"{folder / file} exists already; move it away to make a new one")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


def _write_identity(folder: Path, name: str) -> str:
    from tercet.runtime.network import make_identity

    (key, certificate), (key_file, certificate_file) = make_identity(name), _files_of(name)
    _write(folder / key_file, key, 0o600)
    _write(folder / certificate_file, certificate, 0o644)
    return certificate


def _write(path: Path, text: str, mode: int) -> None:
    write_private(path, lambda stream: stream.writelines([text.encode()]))
    path.chmod(mode)
