"""Clusters on loopback, and calls that must run at the same time."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

from typer.testing import CliRunner

from tercet.cli import app


def trial_cluster(folder, names):
    with contextlib.ExitStack() as stack:
        held = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names}
        members = [f"{name}=127.0.0.1:{x.getsockname()[1]}" for name, x in held.items()]
    result = CliRunner().invoke(app, ["init", str(folder / "cluster"), *members])
    assert result.exit_code == 0, result.output
    return folder / "cluster" / "cluster.toml"


def together(calls):
    """Each call's result, or the error that it raised."""
    with ThreadPoolExecutor(len(calls)) as pool:
        futures = {name: pool.submit(call) for name, call in calls.items()}
    return {name: future.exception() or future.result() for name, future in futures.items()}
