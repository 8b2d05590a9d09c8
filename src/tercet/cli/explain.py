"""`tercet explain`."""

from inspect import BoundArguments
from pathlib import Path
from typing import Annotated

import typer

from tercet.api.explanation import Phase
from tercet.cli.arguments import Assignments, parse_arguments
from tercet.cli.job import JobReference, load_job
from tercet.cli.mistakes import reported


def explain(
    job: JobReference,
    assignments: Assignments = None,
    stage: Annotated[
        Phase | None, typer.Option(help="Print the program at this stage of compiling instead.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the job, as PNG, SVG or PDF.")
    ] = None,
) -> None:
    """Show who learns what, and rounds and bytes per line."""
    with reported(job):
        computation = load_job(job)
        arguments = parse_arguments(assignments or [], computation.signature, computation.inputs)
        bound = BoundArguments(computation.signature, arguments.values)
        explanation = computation.explain(*bound.args, **bound.kwargs)
        text = explanation.stage(stage) if stage else str(explanation)
        if plot:
            explanation.plot(plot)
    typer.echo(text)
    if plot:
        typer.echo(f"Wrote {plot}", err=True)
