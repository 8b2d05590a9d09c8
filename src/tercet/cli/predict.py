"""`tercet predict` and `tercet skeleton`."""

from pathlib import Path
from typing import Annotated

import typer

from tercet.api.inputs import Input
from tercet.api.party import MEMORY_LIMIT, TIMEOUT
from tercet.cli.arguments import Arguments
from tercet.cli.mistakes import reported
from tercet.cli.options import GIB, KeyFile, MemoryLimit, Timeout
from tercet.cli.run import LoneCluster, LoneParty, Out, execute, party_of
from tercet.ir.errors import InputError
from tercet.ir.placements import hosts
from tercet.runtime.files import Selection, check_folder

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="An .onnx or .skeleton file.")]
Depth = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Pad trees to this depth, not the deepest.")
]


def predict(
    file: ModelFile,
    rows: Annotated[
        list[Path] | None,
        typer.Argument(metavar="ROWS...", help="A file for each input of the model, or one table."),
    ] = None,
    out: Out = Path("predictions"),
    client: Annotated[str, typer.Option(metavar="NAME", help="Who has the rows.")] = "client",
    owner: Annotated[str, typer.Option(metavar="NAME", help="Who has the model.")] = "owner",
    helper: Annotated[str, typer.Option(metavar="NAME", help="The third party.")] = "helper",
    bound: Annotated[float | None, typer.Option(help="The largest magnitude in the rows.")] = None,
    weight_bound: Annotated[float | None, typer.Option(help="That of the weights.")] = None,
    depth: Depth = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Only show who learns what, and the cost.")
    ] = False,
    name: LoneParty = None,
    cluster: LoneCluster = None,
    key: KeyFile = None,
    timeout: Timeout = TIMEOUT,
    memory_limit: MemoryLimit = MEMORY_LIMIT / GIB,
) -> None:
    """Give a client the predictions of an owner's model. Neither sees what the other has.

    With --as, the owner gives the model, the client its skeleton and the rows, and the helper the
    skeleton. Each output of the model becomes a file in the client's DIR.
    """
    from tercet.onnx import load
    from tercet.onnx.prediction import prediction, read_rows

    with reported(""):
        first, second, third = hosts(client, owner, helper)
        if name not in (None, client, owner, helper):
            raise InputError(f"{name} is not the --client, the --owner or the --helper")
        if explain and name:
            raise InputError("--explain runs nothing, so leave out --as")
        model, files = load(file, depth=depth), rows or []
        ports = model.architecture.inputs if name in (None, client) else []
        if len(files) != len(ports) and not (ports and len(files) == 1):
            wanted = f"a file for each of: {', '.join(model.inputs)}" if ports else "no rows"
            raise InputError(f"{name or 'this command'} needs {wanted}")
        computation = prediction(model, Input(first, bound), Input(second, weight_bound), third)
        inputs = read_rows(files, model) if files else []
        if explain:
            typer.echo(str(computation.explain(model, *inputs)))
            return
        check_folder(out)
        values = dict(zip(computation.inputs, [model, *inputs], strict=False))
        read = [file, *(Selection.parse(str(path)).path for path in files)]
        with party_of(name, cluster, key, timeout, memory_limit) as party:
            execute(computation, Arguments(values, read), party, out)
    if model.labels:
        names = ", ".join(f"{k} is {label!r}" for k, label in enumerate(model.labels))
        typer.echo(f"Classes are given by position: {names}")


def skeleton(
    file: ModelFile,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file, if not beside the model.")
    ] = None,
    depth: Depth = None,
) -> None:
    """Write a model's architecture, without its weights, for the other parties to install."""
    from tercet.onnx import load

    with reported(""):
        model = load(file, depth=depth)
        model.save_skeleton(out := out or file.with_suffix(".skeleton"))
    typer.echo(f"Wrote {out}. It discloses that this is {model.description()}")
