"""`tercet run`."""

from pathlib import Path
from typing import Annotated

import typer

from tercet.cli.arguments import Assignments, parse_arguments
from tercet.cli.job import JobReference, load_job
from tercet.cli.mistakes import reported
from tercet.cli.progress import progress_bar
from tercet.runtime.files import check_folder, write_results


def run(
    job: JobReference,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    assignments: Assignments = None,
) -> None:
    """Run a computation, all parties in this process.

    Each result becomes a CSV file in DIR, or a .npy file above rank 2.
    """
    with reported(job):
        check_folder(out)
        computation = load_job(job)
        arguments = parse_arguments(assignments or [], computation.signature, computation.inputs)
        with progress_bar(computation.name) as progress:
            results = computation.run(arguments.values, progress)
        paths = write_results(results, out, keep=arguments.files)
    for path in paths:
        typer.echo(f"Wrote {path}")
    if not paths:
        typer.echo(f"{computation.name} returned no results, so nothing was written")
