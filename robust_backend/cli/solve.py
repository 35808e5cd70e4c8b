"""`robust-backend solve`: optimise graph files, or the database of a run."""

from __future__ import annotations

import argparse
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from robust_backend.cli.options import add_output_options, settings_of
from robust_backend.cli.progress import compile_solver, progress_bar
from robust_backend.config import Config
from robust_backend.errors import InputError
from robust_backend.formats.graphs.dialects import FORMATS
from robust_backend.settings import add_settings_options


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "solve",
        help="optimise graph files, at once or pose by pose",
        description="Optimise a pose graph, judge its loop closures and explain the verdicts.",
    )
    parser.add_argument(
        "graphs",
        nargs="+",
        type=Path,
        metavar="GRAPH",
        help="g2o, TORO or iSAM files that together are one graph, or one database of the node",
    )
    add_output_options(parser)
    parser.add_argument(
        "--online", action="store_true", help="add the poses one by one, as on a robot"
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=FORMATS,
        help="whose matrices EDGE2, EDGE3 and ODOMETRY hold (default: judge by the content)",
    )
    parser.add_argument(
        "--skip-unsupported",
        action="store_true",
        help="count and skip landmarks and other such records, instead of refusing the file",
    )
    add_settings_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from robust_backend.cli.output import check_output
    from robust_backend.formats.database.journals import is_database
    from robust_backend.settings import build

    config = build(Config, settings_of(options))
    check_output(options, options.graphs)
    _refuse_bags(options.graphs)
    databases = [path for path in options.graphs if path.is_file() and is_database(path)]
    if not databases:
        _solve_files(options, config)
    elif len(options.graphs) == 1:
        _solve_database(options, config)
    else:
        raise InputError(f"{databases[0]}: a database must be solved alone, without other files")
    return 0


def _refuse_bags(paths: list[Path]) -> None:
    from robust_backend.formats.bags.reader import is_bag
    from robust_backend.formats.database.journals import is_database

    for path in paths:
        if (path / "metadata.yaml").exists() or (
            path.is_file() and is_bag(path) and not is_database(path)
        ):
            raise InputError(f"{path}: this is a bag; use `robust-backend replay`")


def _solve_files(options: argparse.Namespace, config: Config) -> None:
    from robust_backend.cli.output import deliver
    from robust_backend.formats import read_graph

    # The summary has the notes that the reader would log.
    with _silenced(read_graph.__module__), progress_bar("reading", "B") as progress:
        graph = read_graph(
            options.graphs,
            options.format,
            skip_unsupported=options.skip_unsupported,
            progress=progress,
        )
    from robust_backend.batch import (
        solve,
    )  # only now: a bad file is refused without waiting for numba

    compile_solver(graph.dimension)
    began = time.perf_counter()
    with progress_bar("solving") as progress:
        result = solve(graph, config, online=options.online, progress=progress)
    extra = {"seconds": time.perf_counter() - began, "online": options.online}
    title = ", ".join(path.name for path in options.graphs)
    deliver(options, result, graph, title=title, extra={**extra, "settings": vars(config)})


@contextmanager
def _silenced(logger_name: str) -> Iterator[None]:
    logger = logging.getLogger(logger_name)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _solve_database(options: argparse.Namespace, config: Config) -> None:
    from robust_backend.cli.output import deliver
    from robust_backend.formats.database.journals import solve_database

    path = options.graphs[0]
    with progress_bar("solving") as progress:
        solution = solve_database(path, config, progress)
    assert solution.result is not None and solution.graph is not None  # it has poses
    deliver(
        options,
        solution.result,
        solution.graph,
        title=path.name,
        stamps=solution.seconds,
        notes=solution.notes,
        extra=solution.extra,
    )
