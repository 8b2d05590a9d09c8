"""`tercet run`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from tercet.api.computation import Computation
from tercet.api.party import MEMORY_LIMIT, TIMEOUT, Party
from tercet.cli.arguments import Arguments, Assignments, parse_arguments
from tercet.cli.job import JobReference, load_job
from tercet.cli.mistakes import reported
from tercet.cli.options import GIB, KeyFile, MemoryLimit, Timeout
from tercet.cli.progress import progress_bar
from tercet.ir.errors import InputError
from tercet.runtime.files import check_folder, write_results
from tercet.vm.effort import for_one_run

Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
LoneParty = Annotated[
    str | None, typer.Option("--as", metavar="NAME", help="Run this party alone.")
]
LoneCluster = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The cluster file, with --as.")
]


def run(
    job: JobReference,
    out: Out,
    assignments: Assignments = None,
    name: LoneParty = None,
    cluster: LoneCluster = None,
    key: KeyFile = None,
    timeout: Timeout = TIMEOUT,
    memory_limit: MemoryLimit = MEMORY_LIMIT / GIB,
) -> None:
    """Run a computation: all parties in this process, or one party with --as and --cluster.

    Each result becomes a CSV file in DIR, or a .npy file above rank 2.
    """
    with reported(job):
        check_folder(out)
        computation = load_job(job)
        # Before the inputs, whose owners mean nothing if the name is mistyped.
        with party_of(name, cluster, key, timeout, memory_limit) as party:
            signature, inputs = computation.signature, computation.inputs
            arguments = parse_arguments(assignments or [], signature, inputs, name)
            execute(computation, arguments, party, out)


def party_of(
    name: str | None, cluster: Path | None, key: Path | None, timeout: float, memory_limit: float
) -> contextlib.AbstractContextManager[Party | None]:
    """None, if all parties are to run in this process."""
    if name is not None and cluster is not None:
        return Party(name, cluster, key=key, timeout=timeout, memory_limit=memory_limit * GIB)
    if name is not None or cluster or key:
        raise InputError("to run one party, give both --as NAME and --cluster FILE")
    return contextlib.nullcontext()


def execute(computation: Computation, arguments: Arguments, party: Party | None, out: Path) -> None:
    with progress_bar(computation.name) as progress, for_one_run():
        if party:
            results = party.main.run(computation, arguments.values, progress)
        else:
            results = computation.run(arguments.values, progress)
    paths = write_results(results, out, keep=arguments.files)
    for path in paths:
        typer.echo(f"Wrote {path}")
    if not paths:
        whose = f" for {party.name}" if party else ""
        typer.echo(f"{computation.name} returned no results{whose}, so nothing was written")
