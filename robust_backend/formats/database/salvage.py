"""What is intact in a damaged database."""

from __future__ import annotations

import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from robust_backend.errors import InputError
from robust_backend.formats.database.file import (
    DAMAGE,
    Contents,
    decode,
    decode_samples,
    encode,
    read_settings,
    reading,
)
from robust_backend.formats.text import scratch_folder
from robust_backend.stream.log import records
from robust_backend.stream.log.repair import repaired_log, repaired_samples

T = TypeVar("T")

_MISSES_BEFORE_SKIPPING = 1024


def intact_contents(path: Path) -> Contents:
    """The records that pass their checksums, as a consistent log."""
    with reading(path) as connection:
        settings = read_settings(connection)
        log = repaired_log(_intact_rows(connection, path, "records", decode))
        if not any(isinstance(record, records.Keyframe) for record in log):
            raise ValueError("no keyframe is intact")
        return Contents(settings, log)


def salvage_beside(path: Path, check: Callable[[Path, Contents], None]) -> Path:
    """A whole database with what is intact in this one. `check` may refuse that first.

    It is named after the damaged file's content, so a later start finds it and carries it on.
    """
    from robust_backend.formats.database.handle import DatabaseFile  # needs POSIX locks

    target = path.with_name(f"{path.stem}-salvaged-{_digest(path)}{path.suffix}")
    if target.exists():
        return target
    contents = intact_contents(path)
    check(path, contents)
    with scratch_folder(path.parent) as scratch, reading(path) as connection:
        blocks = _intact_rows(connection, path, "samples", decode_samples)
        samples = repaired_samples(blocks, contents.log)
        draft = DatabaseFile(scratch / path.name, contents.settings, must_be_new=True)
        with closing(draft):
            try:
                draft.append(
                    map(encode, contents.log),
                    ((robot, zlib.compress(data, 1)) for robot, data in samples),
                )
            except sqlite3.Error as error:
                raise InputError(f"{path}: damaged, and cannot write {target}: {error}") from None
            draft.move(target)
    return target


def _intact_rows(
    connection: sqlite3.Connection, path: Path, table: str, read: Callable[..., T]
) -> Iterator[T]:
    """Each row is asked for by its number, because a scan would end at the first damaged page."""
    query = f"SELECT * FROM {table} WHERE sequence = ?"
    number, found, most = 1, 0, path.stat().st_size
    while number <= most:
        with suppress(*DAMAGE):
            _, *columns = connection.execute(query, (number,)).fetchone()
            yield read(*columns)
            found = number
        number += 1 + (number - found) // _MISSES_BEFORE_SKIPPING


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:8]
