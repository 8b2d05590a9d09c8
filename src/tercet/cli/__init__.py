"""The `tercet` command. Each subcommand has a file, and imports what is slow when it runs."""

from typing import Annotated

import typer

from tercet.cli import cluster, worker
from tercet.cli.check import check
from tercet.cli.explain import explain
from tercet.cli.predict import predict, skeleton
from tercet.cli.run import run

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    # Rich would read brackets in users' text as markup, and its tracebacks can show inputs.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(run)
app.command()(explain)
app.command()(check)
app.command()(predict)
app.command()(skeleton)
app.add_typer(cluster.commands)
app.add_typer(worker.commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"tercet {version('tercet')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Run NumPy programs on data that no single party may see."""


def main() -> None:
    app(prog_name="tercet")
