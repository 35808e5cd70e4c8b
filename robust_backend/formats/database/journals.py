"""The database of a run: opened for the node, or solved from the command line."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from robust_backend.config import Config
from robust_backend.errors import InputError
from robust_backend.formats.database.file import (
    DamagedError,
    default_folder,
    is_database,
    read_contents,
)
from robust_backend.formats.database.reader import ReadOnlyJournal
from robust_backend.formats.database.salvage import intact_contents
from robust_backend.stream.log import records
from robust_backend.stream.pipeline import Journal, Pipeline
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.solving.solution import Solution
from robust_backend.stream.tally import Log, no_log

__all__ = ["default_folder", "is_database", "open_journal", "solve_database"]


def open_journal(
    settings: StreamConfig, log: Log | None = None, config: Config | None = None
) -> Journal | None:
    """The journal that the settings ask for. `InputError` says why a named file is refused.

    It resumes from a checkpoint only if that was made under `config`.
    """
    from robust_backend.formats.database.writer import DatabaseJournal  # needs POSIX locks

    if settings.localize:
        return ReadOnlyJournal(settings, config)
    if settings.persist:
        return DatabaseJournal(settings, log or no_log, config)
    if settings.database and log is not None:
        log("warning", f"persist is false, so {settings.database} is neither read nor written")
    return None


def solve_database(
    path: str | Path, config: Config, progress: Callable[[int, int], None] | None = None
) -> Solution:
    """Apply the log in its order, with the operator's overrides, then review and converge.

    The file is only read, so a node may be writing it.
    """
    try:
        contents, damaged = read_contents(Path(path)), False
    except DamagedError:
        contents, damaged = intact_contents(Path(path)), True
    if contents is None or not any(isinstance(each, records.Keyframe) for each in contents.log):
        raise InputError(f"{path}: the database holds no poses")
    pipeline = Pipeline(contents.settings, config)
    if damaged:
        pipeline.tally.count("the database is damaged, so only its intact records were used")
    pipeline.solver.submit(pipeline.intake.restore(contents.log))
    pipeline.finish()
    solution, total = pipeline.optimize(), pipeline.solver.backlog
    while pipeline.solver.work(0.2):
        if progress is not None:
            progress(total - pipeline.solver.backlog, total)
    return solution.result()
