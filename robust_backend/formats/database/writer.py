"""Writing the database, on a thread of its own so that a slow disk delays nothing."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from robust_backend.config import Config
from robust_backend.errors import BackendError, InputError
from robust_backend.formats.database.file import DamagedError, check_settings, wal_of
from robust_backend.formats.database.handle import DatabaseFile
from robust_backend.formats.database.resuming import Stored
from robust_backend.formats.database.salvage import salvage_beside
from robust_backend.formats.database.store import GraphStore
from robust_backend.stream.log.checkpoints import Keep, Resumption
from robust_backend.stream.log.records import Record
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.status import ERROR, OK, WARN, Diagnostic
from robust_backend.stream.tally import Log

_COMMIT_PERIOD = 0.2  # seconds
_CLOSING_SECONDS = 2.0  # for a checkpoint that is not yet written


class DatabaseJournal:
    """The pipeline's journal. It has a store for each graph that is not yet wholly on disk."""

    def __init__(self, settings: StreamConfig, log: Log, config: Config | None) -> None:
        self._settings = settings
        self._log = log
        self._name: Path | None = None
        self._stored: Stored | None = None
        self._is_empty = True
        self._closing = threading.Event()
        # Oldest first. The last is the current graph's.
        self._stores = deque([self._resume(config) if settings.database else self._new_store()])
        self._rotations: deque[tuple[GraphStore, Future[Path | None]]] = deque()
        self._thread = threading.Thread(target=self._run, name="database", daemon=True)
        self._thread.start()

    @property
    def path(self) -> Path | None:
        """The current graph's file, once there is one."""
        return _path_of(self._stores[-1])

    def resumption(self) -> Resumption | None:
        """The checkpoint that an earlier run left. It can be read once."""
        return self._stored.resumption(partial(_path_of, self._stores[0])) if self._stored else None

    def stored(self) -> Iterable[Record]:
        """What else it left. It can be read once."""
        return self._stored.records() if self._stored else ()

    def keeper(self) -> Keep:
        return self._stores[-1].checkpoints.keep

    def write(self, batch: Sequence[Record]) -> None:
        """Queue records that belong together."""
        self._is_empty = False
        self._stores[-1].inbox.append(batch)

    def rotate(self) -> Future[Path | None]:
        """Begin a new graph, in the named file if there is one. Gives the old graph's file."""
        kept: Future[Path | None] = Future()
        if self._is_empty:
            kept.set_result(None)
            return kept
        ended, self._is_empty = self._stores[-1], True
        ended.release_name()
        self._stores.append(self._new_store())
        self._rotations.append((ended, kept))
        return kept

    def status(self) -> Diagnostic:
        """The file, its size, and what is wrong with it."""
        stores, path, size = self._stores.copy(), self.path, 0
        for name in (path, wal_of(path)) if path else ():
            with suppress(OSError):
                size += os.path.getsize(name)
        values = {"path": str(path or ""), "size (bytes)": str(size)}
        if error := next(filter(None, (store.error for store in stores)), None):
            values["unwritten records"] = str(sum(store.unwritten for store in stores))
            return Diagnostic(ERROR, "database", error, values)
        if warning := stores[-1].warning():
            return Diagnostic(WARN, "database", warning, values)
        message = f"{path}, {size / 1e6:.1f} MB" if path else "made at the first input"
        return Diagnostic(OK, "database", message, values)

    def close(self) -> None:
        """Write what is left, and release the file. `BackendError` says what it then lacks."""
        if self._closing.is_set():
            return
        self._closing.set()
        self._thread.join()
        self._flush(_CLOSING_SECONDS)
        failures = [_rescue(store) for store in self._stores if store.error]
        for store in self._stores:
            store.close()
        if failures:
            raise BackendError("; ".join(failures))

    def _new_store(self) -> GraphStore:
        return GraphStore(self._settings, self._log, self._name)

    def _resume(self, config: Config | None) -> GraphStore:
        """Open the named file. A damaged one is left alone, and what is intact takes its place."""
        named = path = Path(self._settings.database).expanduser().resolve()
        while True:
            try:
                with ExitStack() as stack:
                    file = DatabaseFile(path, self._settings, must_be_new=False)
                    stack.callback(file.close)
                    try:
                        self._stored = stored = Stored(path, self._settings, config)
                    except DamagedError:
                        path = salvage_beside(path, partial(check_settings, wanted=self._settings))
                        continue
                    stack.pop_all()
                    break
            except OSError as error:
                message = f"{path}: cannot be used as a database: {error.strerror}"
                raise InputError(message) from None
        self._name, self._is_empty = path, not (stored.log or stored.covered)
        store = self._new_store()
        store.resume(file, stored)
        self._log("info", f"database: {path}")
        if path != named:
            store.warn(f"{named} is damaged and was left alone; what was intact is in {path}")
        return store

    def _run(self) -> None:
        while not self._closing.wait(_COMMIT_PERIOD):
            self._flush(_COMMIT_PERIOD / 2)

    def _flush(self, spare_seconds: float) -> None:
        rotations = [self._rotations.popleft() for _ in range(len(self._rotations))]
        stores = list(self._stores.copy())
        for store in stores:
            store.flush(spare_seconds)
        for store in stores[:-1]:
            if store.error is not None:
                break
            self._stores.popleft().close()
        for store, kept in rotations:
            kept.set_result(_path_of(store))


def _path_of(store: GraphStore) -> Path | None:
    file = store.file  # which the writing thread may take away
    return None if file is None else file.path


def _rescue(store: GraphStore) -> str:
    """Try to write a graph elsewhere, and say what came of it."""
    problem = f"{_path_of(store) or 'the database'} could not be written to the end"
    if rescued := store.rescue():
        return f"{problem}; the whole map is in {rescued}"
    return f"{problem}, nor could a copy; at least {store.unwritten} records are lost"
