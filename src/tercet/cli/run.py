"""`tercet run`."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from tercet.api.party import MEMORY_LIMIT, TIMEOUT, Party
from tercet.cli.arguments import Assignments, parse_arguments
from tercet.cli.job import JobReference, load_job
from tercet.cli.mistakes import reported
from tercet.cli.options import GIB, KeyFile, MemoryLimit, Timeout
from tercet.cli.progress import progress_bar
from tercet.ir.errors import InputError
from tercet.runtime.files import check_folder, write_results
from tercet.vm.fibers import Progress


def run(
    job: JobReference,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    assignments: Assignments = None,
    name: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Run this party alone.")
    ] = None,
    cluster: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The cluster file, with --as.")
    ] = None,
    key: KeyFile = None,
    timeout: Timeout = TIMEOUT,
    memory_limit: MemoryLimit = MEMORY_LIMIT / GIB,
) -> None:
    """Run a computation: all parties in this process, or one party with --as and --cluster.

    Each result becomes a CSV file in DIR, or a .npy file above rank 2.
    """
    with reported(job):
        if (name is None) != (cluster is None) or (key and not name):
            raise InputError("to run one party, give both --as NAME and --cluster FILE")
        check_folder(out)
        computation = load_job(job)
        with contextlib.ExitStack() as stack:
            execute: Callable[[Mapping[str, Any], Progress | None], Any] = computation.run
            if name is not None and cluster is not None:
                # Before the inputs, whose owners mean nothing if the name is mistyped.
                party = Party(
                    name, cluster, key=key, timeout=timeout, memory_limit=memory_limit * GIB
                )
                execute = functools.partial(stack.enter_context(party).main.run, computation)
            signature, inputs = computation.signature, computation.inputs
            arguments = parse_arguments(assignments or [], signature, inputs, name)
            with progress_bar(computation.name) as progress:
                results = execute(arguments.values, progress)
        paths = write_results(results, out, keep=arguments.files)
    for path in paths:
        typer.echo(f"Wrote {path}")
    if not paths:
        whose = f" for {name}" if name else ""
        typer.echo(f"{computation.name} returned no results{whose}, so nothing was written")
