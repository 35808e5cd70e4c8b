"""Text files of numbers: reading them in blocks with exact error messages, writing them safely."""

from __future__ import annotations

import itertools
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import numpy as np

from robust_backend.errors import InputError, check_type

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 2 * 10**9
MAX_LINE_LENGTH = 10**6
COMMENT_MARKS = ("#", "%", "//")

_BLOCK_LENGTH = 2**21
_ROWS_PER_WRITE = 10_000
_LARGEST_ID = 2**64 - 1


def as_path(path: PathLike) -> Path:
    check_type("a path", path, str | os.PathLike, "text or a Path")
    return Path(path)


def check_size(path: Path) -> int:
    """The size of a file in bytes, if it can be read and is within the limit."""
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    _refuse_if_large(path, size)
    return size


def _refuse_if_large(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB")


def read_blocks(path: Path) -> Iterator[tuple[range, str]]:
    """Yield blocks of whole lines, each ending in a newline, and the numbers of those lines."""
    check_size(path)
    number, length = 1, 0
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            while start := stream.read(_BLOCK_LENGTH):
                rest = stream.readline(MAX_LINE_LENGTH + 1)
                text = start + rest
                if not text.endswith("\n"):
                    text += "\n"
                length += len(text)
                _refuse_if_large(path, length)  # a pipe has no size beforehand
                numbers = range(number, number + text.count("\n"))
                _check_is_text(path, numbers, text, rest)
                yield numbers, text
                number = numbers.stop
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _check_is_text(path: Path, numbers: range, text: str, rest: str) -> None:
    if "\0" in text:
        number = numbers[text.count("\n", 0, text.index("\0"))]
        raise InputError(
            f"{path}:{number}: not UTF-8 text; unpack a compressed file, or save UTF-16 as UTF-8"
        )
    if len(rest) > MAX_LINE_LENGTH:
        raise InputError(f"{path}:{numbers[-1]}: a line of over {MAX_LINE_LENGTH:,} characters")


def parse_rows(
    path: Path, numbers: Sequence[int], rows: Sequence[str], name: str, ids: int, values: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `ids` unsigned integers and `values` numbers each, as two arrays.

    `numbers` are the rows' line numbers and `name` is what a row is, for error messages.
    """
    try:
        return _parse_plain_rows(rows, ids, values)
    except (ValueError, OverflowError, UserWarning):
        pass  # go through them one by one, which allows more and can name the fault
    parsed = [_parse_row(f"{path}:{n}", row, name, ids, values) for n, row in zip(numbers, rows)]
    return (
        np.array([row[0] for row in parsed], dtype=np.uint64).reshape(len(rows), ids),
        np.array([row[1] for row in parsed], dtype=float).reshape(len(rows), values),
    )


def _parse_plain_rows(rows: Sequence[str], ids: int, values: int) -> tuple[np.ndarray, np.ndarray]:
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # numpy only warns when all rows are empty
        table = np.loadtxt(rows, comments=None, ndmin=2)
    words = [word for row in rows for word in row.split(None, ids)[:ids]]  # floats would round
    if table.shape != (len(rows), ids + values) or not all(map(str.isdigit, words)):
        raise ValueError("not plain rows")
    identifiers = np.array(list(map(int, words)), dtype=np.uint64)
    return identifiers.reshape(len(rows), ids), table[:, ids:]


def _parse_row(
    place: str, row: str, name: str, ids: int, values: int
) -> tuple[list[int], list[float]]:
    words = split_row(row)
    parsed = (
        [_parse_id(place, word) for word in words[:ids]],
        [_parse_number(place, word) for word in words[ids : ids + values]],
    )
    if len(words) != ids + values:
        raise InputError(f"{place}: {name} takes {ids + values} numbers, not {len(words)}")
    return parsed


def split_row(row: str) -> list[str]:
    """The words of a row, up to a comment."""
    for mark in COMMENT_MARKS:
        row = row.partition(mark)[0]
    return row.split()


def _parse_id(place: str, word: str) -> int:
    """An id, also as `12.0` or `1.200e+01`, but not if digits were rounded away (`1.2e+18`)."""
    try:
        number = Decimal(word)
        if 0 <= number <= _LARGEST_ID and int(number.as_tuple().exponent) <= 0 and number % 1 == 0:
            return int(number)
    except ArithmeticError:
        pass
    raise InputError(
        f"{place}: {quoted(word)} is not a pose id, a whole number from 0 to 2^64 - 1 in full"
    )


def _parse_number(place: str, word: str) -> float:
    try:
        return float(word.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        advice = "; use decimal points, and spaces between numbers" if "," in word else ""
        raise InputError(f"{place}: {quoted(word)} is not a number{advice}") from None


def quoted(word: str) -> str:
    """A piece of a file, short and printable enough for a message."""
    return repr(word if len(word) <= 40 else word[:40] + "...")


@contextmanager
def replacing(path: PathLike, mode: str = "w") -> Iterator[IO[Any]]:
    """Open a file for writing such that a failure leaves an earlier file of that name whole."""
    target = as_path(path)
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    text: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    try:
        with draft.open(mode, **({} if "b" in mode else text)) as stream:
            yield stream
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder in which to finish something before it is renamed into `parent`."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".writing-") as scratch:
        yield Path(scratch)


def unused_path(folder: Path, stem: str, suffix: str = "") -> Path:
    """The name in that folder, with a number added if it is taken."""
    stems = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    paths = (folder / f"{each}{suffix}" for each in stems)
    return next(path for path in paths if not os.path.lexists(path))


def format_rows(*tables: np.ndarray) -> Iterator[str]:
    """The rows of arrays set side by side, with every number written so that it reads back."""
    columns = [column for table in tables for column in (table.T if table.ndim > 1 else [table])]
    for start in range(0, len(columns[0]), _ROWS_PER_WRITE):
        pieces = (_format_column(column[start : start + _ROWS_PER_WRITE]) for column in columns)
        yield from map(" ".join, zip(*pieces))


def _format_column(column: np.ndarray) -> list[str]:
    if (column == column[0]).all():  # most entries of an information matrix
        return [repr(column[0].item())] * len(column)
    return list(map(repr, column.tolist()))
