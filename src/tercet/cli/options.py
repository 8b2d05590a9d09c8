"""The options that several networked commands share."""

from pathlib import Path
from typing import Annotated

import typer

GIB = 2**30

PartyName = Annotated[str, typer.Option("--as", metavar="NAME", help="This party.")]
ClusterFile = Annotated[Path, typer.Option(metavar="FILE", help="The cluster file.")]
KeyFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The private key, if not NAME.key beside the cluster."),
]
Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", help="How long a peer may be absent or silent.")
]
MemoryLimit = Annotated[
    float, typer.Option(metavar="GIB", help="The most memory that a run may take at this party.")
]
