"""What a start reads of a database: the checkpoint and what came after it, or else everything."""

from __future__ import annotations

import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from robust_backend.config import Config
from robust_backend.formats.database.checkpoint import read_checkpoint
from robust_backend.formats.database.file import (
    Contents,
    DamagedError,
    check_pages,
    check_settings,
    checked_version,
    decode_samples,
    read_contents,
    read_log,
    read_samples,
    read_settings,
    reading,
)
from robust_backend.stream.log.checkpoints import Checkpoint, Resumption, fingerprint
from robust_backend.stream.log.records import SAMPLE, Record, Samples
from robust_backend.stream.settings import StreamConfig

_LAST_ROWS = 1024  # of a robot's samples, which show its pace and its latest pose
_ROW_FROM = (
    "SELECT sequence, robot, data FROM samples WHERE robot = ? AND sequence >= ?"
    " ORDER BY sequence LIMIT 1"
)


class Stored:
    """Reads and checks a file. Without a `config`, its checkpoint is not used."""

    def __init__(self, path: Path, settings: StreamConfig, config: Config | None) -> None:
        self.path = path
        self.digests: set[str] = set()  # of the chunks that are known to be intact
        self.covered = 0  # the records before `log`
        self.log: list[Record] = []
        self._checkpoint: Checkpoint | None = None
        self._last_samples: list[Samples] = []
        contents = None
        if config is not None:
            with suppress(DamagedError):  # the damage may be in the checkpoint alone
                contents = self._read_from_checkpoint(settings, config)
        if contents is None and (contents := read_contents(path)) is not None:
            deque(read_samples(path), maxlen=0)  # finds damage before anything is written
        self._has_tables = contents is not None
        if contents is not None:
            check_settings(path, contents, settings)
            self.log = contents.log

    def resumption(self, where: Callable[[], Path | None]) -> Resumption | None:
        """It is given only once. `where` says where the file is by then."""
        checkpoint, self._checkpoint = self._checkpoint, None
        return checkpoint and Resumption(
            checkpoint,
            partial(_first_records, where, self.covered),
            partial(_samples_around, where),
        )

    def records(self) -> Iterator[Record]:
        """They are given only once."""
        log, self.log, has_tables, self._has_tables = self.log, [], self._has_tables, False
        yield from log
        if has_tables:
            yield from self._last_samples if self.covered else read_samples(self.path)

    def _read_from_checkpoint(self, settings: StreamConfig, config: Config) -> Contents | None:
        with reading(self.path) as connection:
            if checked_version(connection, self.path) < 2:
                return None
            if (found := read_checkpoint(connection, fingerprint(config))) is None:
                return None
            check_pages(connection)
            (last,) = connection.execute(
                "SELECT coalesce(max(sequence), 0) FROM records"
            ).fetchone()
            if last < found[0].records:
                return None
            contents = Contents(read_settings(connection), read_log(connection, found[0].records))
            query = "SELECT robot, data FROM samples WHERE robot = ? ORDER BY sequence DESC LIMIT ?"
            self._last_samples = [
                decode_samples(*row)
                for robot in range(settings.robot_count)
                for row in connection.execute(query, (robot, _LAST_ROWS)).fetchall()[::-1]
            ]
        (self._checkpoint, self.digests), self.covered = found, found[0].records
        return contents


def _first_records(where: Callable[[], Path | None], count: int) -> list[Record]:
    with reading(where() or Path()) as connection:
        return read_log(connection, most=count)


def _samples_around(where: Callable[[], Path | None], robot: int, stamp: int) -> bytes:
    """The last row that starts by a time, and the next. It is found by bisection."""
    with reading(where() or Path()) as connection:
        (high,) = connection.execute("SELECT coalesce(max(sequence), 0) FROM samples").fetchone()
        low, before, after = 0, b"", b""
        while low <= high:
            middle = (low + high) // 2
            sequence, data = _row_from(connection, robot, middle)
            if data and SAMPLE.unpack_from(data)[0] <= stamp:
                low, before = sequence + 1, data
            else:
                high, after = middle - 1, data
        return before and before + after


def _row_from(connection: sqlite3.Connection, robot: int, sequence: int) -> tuple[int, bytes]:
    row = connection.execute(_ROW_FROM, (robot, sequence)).fetchone()
    return (sequence, b"") if row is None else (row[0], decode_samples(*row[1:]).data)
