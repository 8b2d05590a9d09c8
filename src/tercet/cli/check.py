"""`tercet check`."""

from inspect import BoundArguments

import typer

from tercet.cli.arguments import Assignments, parse_arguments
from tercet.cli.job import JobReference, load_job
from tercet.cli.mistakes import reported


def check(job: JobReference, assignments: Assignments = None) -> None:
    """Show the range used and the precision lost per line.

    It runs sample data beside float64 NumPy, and exits with status 1 if the run is refused.
    """
    with reported(job):
        computation = load_job(job)
        arguments = parse_arguments(assignments or [], computation.signature, computation.inputs)
        bound = BoundArguments(computation.signature, arguments.values)
        report = computation.check(*bound.args, **bound.kwargs)
    typer.echo(str(report))
    if report.refusal:
        raise typer.Exit(1)
