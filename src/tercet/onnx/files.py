"""Open an ONNX model or a skeleton."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING

from tercet.ir.errors import InputError
from tercet.onnx.architecture import Architecture
from tercet.onnx.model import Model

if TYPE_CHECKING:
    from onnx import ModelProto

_LIMITS = {False: 2048 * 2**20, True: 64 * 2**20}  # Of a model, which is protobuf's; of a skeleton.


def load(source: str | os.PathLike[str] | ModelProto, *, depth: int | None = None) -> Model:
    """The model in an ONNX file or message, or the skeleton in a file that ends in `.skeleton`.

    Trees are padded to the depth of the deepest, which is disclosed, or else to `depth`.
    """
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    try:
        if path and path.suffix.lower() == ".skeleton":
            return _skeleton(path)
        if not importlib.util.find_spec("onnx"):
            raise InputError("this needs the onnx package: pip install 'tercet[onnx]'")
        from tercet.onnx import messages, separation

        message = messages.parsed(_content(path, False)) if path else source
        draft = messages.read(message, path and path.parent)
        labels = draft.text_labels()  # Before positions take their place.
        return Model(*separation.separated(draft, depth), labels)
    except InputError as error:
        raise InputError(f"cannot load {path or 'the model'}: {error.reason}") from None


def _skeleton(path: Path) -> Model:
    try:
        return Model(Architecture.from_text(_content(path, True)), None)
    except ValueError as error:
        raise InputError(f"it is no skeleton: {error}") from None


def _content(path: Path, is_skeleton: bool) -> bytes:
    try:
        if path.stat().st_size > (limit := _LIMITS[is_skeleton]):
            raise InputError(f"it is larger than the limit of {limit // 2**20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
