"""A database as a map to localise in. It is only read, so several nodes may share it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path

from robust_backend.config import Config
from robust_backend.errors import InputError
from robust_backend.formats.database.resuming import Stored
from robust_backend.stream.log.checkpoints import Resumption
from robust_backend.stream.log.records import Keyframe, Record
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.status import OK, Diagnostic


class ReadOnlyJournal:
    """A journal that keeps nothing new."""

    def __init__(self, settings: StreamConfig, config: Config | None) -> None:
        self.path = path = Path(settings.database).expanduser().resolve()
        if not path.is_file():
            raise InputError(f"{path}: there is no such map to localize in")
        self._stored = stored = Stored(path, settings, config)
        if not stored.covered and not any(isinstance(each, Keyframe) for each in stored.log):
            raise InputError(f"{path}: the database holds no map to localize in")

    def resumption(self) -> Resumption | None:
        return self._stored.resumption(lambda: self.path)

    def stored(self) -> Iterator[Record]:
        return self._stored.records()

    def keeper(self) -> None:
        return None

    def write(self, batch: Sequence[Record]) -> None:
        pass

    def rotate(self) -> Future[Path | None]:
        kept: Future[Path | None] = Future()
        kept.set_result(None)
        return kept

    def status(self) -> Diagnostic:
        return Diagnostic(OK, "database", f"{self.path}, read only", {"path": str(self.path)})

    def close(self) -> None:
        pass
