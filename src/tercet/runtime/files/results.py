"""Write a run's results into a folder: all of them, or none."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.runtime.kept import SUFFIX, Kept

if TYPE_CHECKING:
    import polars as pl

    Result = Array | Kept | pl.DataFrame

# Where a spreadsheet may start a cell, whichever separator it expects, and then a formula.
_FORMULA = r"(^|[;\t\r\n])([\s\"&&[^\t\r\n]]*[=+@\uff1d\uff0b\uff20\uff0d-])"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"
# File systems allow 255 bytes, and a character takes up to four.
_LONGEST_NAME = 60


def check_folder(folder: Path) -> None:
    """Fail now, not after a long run, if the results could not be written."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir():
        raise InputError(f"cannot write results to {folder}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot write results to {folder}: no permission to write in {nearest}")


def as_frame(result: Any) -> pl.DataFrame | None:
    """The result as a Polars frame, if it is a table."""
    if hasattr(result, "to_polars"):
        result = result.to_polars()
    return result if hasattr(result, "write_csv") else None


def write_results(results: Any, folder: Path, keep: Iterable[Path] = ()) -> list[Path]:
    """Write one file per array or table, and return their paths. No file in `keep` is replaced.

    A lone array is `result.csv`, a tuple or list gives `result_0.csv` and so on, and a dict its
    keys; deeper levels are joined by `_`. Above rank 2 the file is `.npy`. None is left out.
    A kept secret gives a file for each party's part, such as `result.clinic.kept`.
    """
    arrays = _name_files(results)
    targets = [folder / name for name in arrays]
    try:
        _check_targets(targets, list(keep))
        folder.mkdir(parents=True, exist_ok=True)
        # Inside the folder, since a rename is atomic only within one file system.
        with tempfile.TemporaryDirectory(prefix=".tercet-", dir=folder) as staging:
            for name, array in arrays.items():
                if isinstance(array, Kept):
                    array.save(Path(staging, name))
                else:
                    _write(array, Path(staging, name))
            _move_all(Path(staging), targets)
    except OSError as error:
        raise InputError(f"cannot write results to {folder}: {error.strerror or error}") from None
    return targets


def _leaves(results: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, Result]]:
    if isinstance(results, tuple) and hasattr(results, "_asdict"):
        results = results._asdict()
    if (frame := as_frame(results)) is not None:
        yield "_".join(keys), frame
    elif isinstance(results, Mapping):
        for key, value in results.items():
            yield from _leaves(value, (*keys, str(key)))
    elif isinstance(results, tuple | list):
        for index, value in enumerate(results):
            yield from _leaves(value, (*(keys or ("result",)), str(index)))
    elif isinstance(results, Kept):
        yield "_".join(keys), results
    elif results is not None:
        yield "_".join(keys), np.asarray(results)


def _name_files(results: Any) -> dict[str, Result]:
    arrays: dict[str, Result] = {}
    taken: set[str] = set()  # case-folded, as macOS compares names
    for key, array in _leaves(results, ()):
        stem = re.sub(r"[^\w-]+", "_", key).strip("_-")[:_LONGEST_NAME] or "result"
        for suffix, content in _files_of(stem, array):
            name, copy = stem + suffix, 1
            while name.casefold() in taken:
                copy += 1
                name = f"{stem}-{copy}{suffix}"
            taken.add(name.casefold())
            arrays[name] = content
    return arrays


def _files_of(stem: str, result: Result) -> list[tuple[str, Result]]:
    if isinstance(result, Kept):
        return [(f".{party}{SUFFIX}", result.part(party)) for party in result.owners]
    if not isinstance(result, np.ndarray):
        return [(".csv", result)]
    if result.dtype.hasobject:
        raise InputError(f"the result {stem!r} is not an array of numbers; nothing was written")
    is_table = result.ndim <= 2 and 0 not in result.shape[1:] and result.dtype.kind in "biufU"
    return [(".csv" if is_table else ".npy", result)]


def _check_targets(targets: list[Path], keep: list[Path]) -> None:
    for target in targets:
        if target.is_dir():
            raise InputError(f"cannot write {target}: a folder has that name")
        if target.exists() and any(path.exists() and target.samefile(path) for path in keep):
            raise InputError(f"a result would replace the input {target}; choose another folder")


def _write(result: Array | pl.DataFrame, path: Path) -> None:
    with path.open("wb") as stream:
        if path.suffix == ".npy":
            np.save(stream, result, allow_pickle=False)
        else:
            _write_csv(result, stream)
        stream.flush()
        os.fsync(stream.fileno())


def _write_csv(result: Array | pl.DataFrame, stream: BinaryIO) -> None:
    import polars as pl  # Slow to import, and not every job needs it.

    if not isinstance(result, np.ndarray):
        frame = result.fill_nan(None)
    elif result.ndim == 2:
        frame = pl.DataFrame({f"column_{index}": column for index, column in enumerate(result.T)})
    else:
        frame = pl.DataFrame({"value": result.reshape(-1)})
    header = pl.DataFrame([_writable(pl.Series(frame.columns)).to_list()], orient="row")
    for rows in header, pl.DataFrame(list(map(_writable, frame))):
        # Readers skip an empty line.
        rows.write_csv(stream, include_header=False, null_value='""' if frame.width == 1 else "")


def _writable(column: pl.Series) -> pl.Series:
    import polars as pl

    if column.dtype.is_float():
        return column.cast(pl.Float64)  # The shortest text for a float32 reads back as another.
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    # An apostrophe in front makes it text to a spreadsheet.
    return text.zip_with(text.str.contains(_NUMBER), text.str.replace_all(_FORMULA, "${1}'${2}"))


def _move_all(staging: Path, targets: list[Path]) -> None:
    """If a move fails, put back what was there, so that two runs' results never mix."""
    earlier = staging / "earlier"
    earlier.mkdir()
    with ExitStack() as undo:
        for target in targets:
            if os.path.lexists(target):
                os.replace(target, earlier / target.name)
                undo.callback(os.replace, earlier / target.name, target)
            os.replace(staging / target.name, target)
            undo.callback(target.unlink)
        undo.pop_all()
