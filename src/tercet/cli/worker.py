"""`tercet worker`, `submit`, `status` and `abort`."""

import contextlib
import importlib.util
import itertools
import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tercet.api.party import MEMORY_LIMIT, TIMEOUT, Party
from tercet.cli.arguments import parse_literals
from tercet.cli.mistakes import reported
from tercet.cli.options import GIB, ClusterFile, KeyFile, MemoryLimit, PartyName, Timeout
from tercet.cli.progress import progress_bar
from tercet.ir import nests
from tercet.ir.errors import InputError
from tercet.runtime.files import check_folder, write_results

if TYPE_CHECKING:
    from tercet.worker import Client, RemoteRun, Status

commands = typer.Typer()

JobName = Annotated[str, typer.Argument(metavar="JOB", help="The name of an installed job.")]
RunName = Annotated[
    str | None, typer.Argument(metavar="RUN", help="One run, if not all of this caller's.")
]
CallerName = Annotated[str, typer.Option("--as", metavar="NAME", help="The caller.")]
CertificateFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The certificate, if not beside the key.")
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Fetch the results that operators allow, into DIR/PARTY."),
]


@commands.command()
def worker(
    name: PartyName,
    cluster: ClusterFile,
    jobs: Annotated[Path, typer.Option(metavar="DIR", help="The folder of installed jobs.")],
    key: KeyFile = None,
    results: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For results, if not JOBS/results.")
    ] = None,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The log, if not JOBS/log.jsonl.")
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="Runs at a time.")] = 4,
    queue: Annotated[int, typer.Option(min=0, metavar="N", help="Runs that may wait.")] = 32,
    timeout: Timeout = TIMEOUT,
    memory_limit: MemoryLimit = MEMORY_LIMIT / GIB,
    grace: Annotated[
        int,
        typer.Option(min=0, max=86400, metavar="SECONDS", help="How long runs outlast SIGTERM."),
    ] = 20,
) -> None:
    """Serve the jobs in a folder to the callers that they list, until SIGTERM or Ctrl-C."""
    with contextlib.ExitStack() as stack:
        with reported(str(jobs / "job.py")):
            _require_grpc()
            from tercet.worker.credentials import Credentials
            from tercet.worker.jobs import load_jobs
            from tercet.worker.schedule import Schedule
            from tercet.worker.server import serving

            party = Party(name, cluster, key=key, timeout=timeout, memory_limit=memory_limit * GIB)
            stack.enter_context(party)
            installed = load_jobs(jobs.absolute(), name)
            server = serving(
                party,
                Credentials.load(party.cluster, name, key),
                installed,
                Schedule(concurrency, queue),
                results=(results or jobs / "results").absolute(),
                log=(log or jobs / "log.jsonl").absolute(),
                grace=grace,
            )
            stop = threading.Event()
            for number in signal.SIGTERM, signal.SIGINT:
                signal.signal(number, lambda *_: stop.set())
            logging.basicConfig(format="%(message)s", level=logging.INFO)
            address = stack.enter_context(server)
        typer.echo(f"{name} serves {', '.join(installed)} on {address}")
        # A signal may land on another thread, and is then handled only once this one wakes.
        while not stop.is_set():
            time.sleep(0.1)


@commands.command()
def submit(
    job: JobName,
    name: CallerName,
    cluster: ClusterFile,
    assignments: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=VALUE", help="A public argument that the operators allow."),
    ] = None,
    out: Out = None,
    wait: Annotated[bool, typer.Option(help="Wait for the outcome, or only for the start.")] = True,
    key: KeyFile = None,
    certificate: CertificateFile = None,
) -> None:
    """Ask every worker of a job to run it. Ctrl-C aborts the run."""
    with _calling(name, cluster, key, certificate) as client:
        arguments = parse_literals(assignments or [])
        if out and not wait:
            raise InputError("--out needs the outcome; fetch it later with `tercet status --out`")
        run = client.prepare(job)
        _check_out(run, out)
        run.start(arguments)
        typer.echo(f"Started {job} as run {run.name}")
        if wait:
            _finish(run, out, stop_on_interrupt=True)


@commands.command()
def status(
    job: JobName,
    name: CallerName,
    cluster: ClusterFile,
    run: RunName = None,
    out: Out = None,
    key: KeyFile = None,
    certificate: CertificateFile = None,
) -> None:
    """Show this caller's runs of a job. With --out, wait for one and fetch its results."""
    with _calling(name, cluster, key, certificate) as client:
        if out is None:
            _show(job, client.status(job, run))
        elif run is None:
            raise InputError("with --out, name the run: tercet status JOB RUN --out DIR")
        else:
            found = client.find(job, run)
            _check_out(found, out)
            _finish(found, out, stop_on_interrupt=False)


@commands.command()
def abort(
    job: JobName,
    name: CallerName,
    cluster: ClusterFile,
    run: RunName = None,
    key: KeyFile = None,
    certificate: CertificateFile = None,
) -> None:
    """Stop one of this caller's runs of a job, or all of them."""
    with _calling(name, cluster, key, certificate) as client:
        _show(job, client.abort(job, run))


def _require_grpc() -> None:
    if not all(map(importlib.util.find_spec, ["grpc", "grpc_health"])):
        raise InputError("this command needs gRPC; install it with: pip install 'tercet[worker]'")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # It would print each failed handshake.


@contextlib.contextmanager
def _calling(
    name: str, cluster: Path, key: Path | None, certificate: Path | None
) -> Iterator[Client]:
    with reported(""):
        _require_grpc()
        from tercet.worker import Client

        with Client(name, cluster, key=key, certificate=certificate) as client:
            yield client


def _check_out(run: RemoteRun, out: Path | None) -> None:
    if out:
        check_folder(out)
        if not run.sharing:
            raise InputError(f"no operator lets this caller fetch results of {run.job}; omit --out")


def _finish(run: RemoteRun, out: Path | None, *, stop_on_interrupt: bool) -> None:
    try:
        with progress_bar(run.job) as progress:
            run.wait(progress)
    except KeyboardInterrupt:
        if stop_on_interrupt:
            run.abort()
        raise
    paths = []
    if out:
        for party, results in run.results().items():
            if any(leaf is not None for leaf in nests.leaves(results)):
                paths += write_results(results, out / party)
    for path in paths:
        typer.echo(f"Wrote {path}")
    if not paths:
        typer.echo(f"Done. Each receiver has its results in its folder {run.job}/{run.name}")


def _show(job: str, statuses: list[Status]) -> None:
    for run, at_workers in itertools.groupby(statuses, lambda status: status.run):
        typer.echo("\n  ".join([run, *map(str, at_workers)]))
    if not statuses:
        typer.echo(f"This caller has no runs of {job}")
