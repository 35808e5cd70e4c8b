"""Graph files to one Graph."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from robust_backend.errors import InputError, check_type
from robust_backend.formats.graphs.dialects import FORMATS, ParsedEdges, edges_of, vertices_of
from robust_backend.formats.graphs.records import LAYOUTS, GraphFile, read_records
from robust_backend.formats.text import PathLike, as_path, check_size
from robust_backend.geometry.conventions import Condition, repair
from robust_backend.graph import Graph, Kind

_LOG = logging.getLogger(__name__)
_MATRICES_AT_ONCE = 8192  # small enough to stay in the processor's cache
_EXAMPLES = 3


def read_graph(
    paths: PathLike | Iterable[PathLike],
    format: str | None = None,
    *,
    skip_unsupported: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Graph:
    """Read one g2o, TORO or iSAM file, or several that share their ids, as one graph.

    The format is known from the content. `format` (`g2o`, `toro`, `isam` or `gtsam`) settles what
    the matrices of EDGE2, EDGE3 and ODOMETRY records mean. Records that are not of a pose graph are
    an InputError, unless `skip_unsupported` is set. Whatever was skipped or repaired is logged as a
    warning and listed in the graph's `notes`. `progress` is told the bytes read and their total.
    """
    check_type("format", format, str | None, "text")
    check_type("paths", paths, os.PathLike | Iterable, "a path or a list of paths")
    if not (progress is None or callable(progress)):
        raise InputError(f"progress must be a function, not {type(progress).__name__}")
    if format not in (None, *FORMATS):
        raise InputError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = _read_files([as_path(path) for path in listed], skip_unsupported, progress)
    with np.errstate(all="ignore"):  # values that are not finite get their verdict later
        graph = _assemble(files, format)
    for note in graph.notes:
        _LOG.warning("%s", note)
    return graph


def _read_files(
    paths: list[Path], skip_unsupported: bool, progress: Callable[[int, int], None] | None
) -> list[GraphFile]:
    if not paths:
        raise InputError("no graph file was named")
    sizes = [check_size(path) for path in paths]
    files: list[GraphFile] = []

    def advance(length: int) -> None:
        if progress is not None:
            progress(sum(sizes[: len(files)]) + length, sum(sizes))

    for path in paths:
        files.append(read_records(path, skip_unsupported, advance))
    return files


def _assemble(files: list[GraphFile], format: str | None) -> Graph:
    dimension = _dimension(files)
    notes: list[str] = []
    parts = [edges for file in files for edges in _file_edges(file, format, notes)]
    if not parts:
        raise InputError(f"{', '.join(str(file.path) for file in files)}: no edges between poses")
    edges = _joined(parts)
    kinds = _with_odometry(edges.pairs, edges.kinds)
    if (kinds == Kind.CLOSURE).any() and not (kinds == Kind.ODOMETRY).any():
        notes.append("No edge joins two consecutive ids, so none counts as odometry.")
    vertex_ids, vertex_poses = _vertices(files, edges.measurements.shape[1], notes)
    return Graph(
        dimension,
        edges.pairs,
        edges.measurements,
        edges.information,
        kinds,
        vertex_ids,
        vertex_poses,
        fixed=_fixed(files, (edges.pairs, vertex_ids), notes),
        offsets=edges.offsets if edges.offsets.any() else None,
        notes=tuple(notes),
    )


def _dimension(files: list[GraphFile]) -> int:
    places: dict[int, str] = {}
    for file in files:
        for tag, table in file.tables.items():
            if tag != "FIX" and not tag.startswith("PARAMS"):
                places.setdefault(LAYOUTS[tag].dimension, f"{file.path}:{table.lines[0]}: {tag}")
    if len(places) > 1:
        (first, there), (second, here) = places.items()
        raise InputError(f"{here} is {second}D, but the graph began in {first}D at {there}")
    return next(iter(places), 0)


def _file_edges(file: GraphFile, format: str | None, notes: list[str]) -> list[ParsedEdges]:
    """A file's edges in the order of their lines, if it has any."""
    if file.skipped:
        counts = [f"{count:,} {tag}" for tag, count in file.skipped.most_common()]
        notes.append(f"{file.path}: skipped records that are not supported: {', '.join(counts)}.")
    if not file.tables:
        notes.append(f"{file.path}: holds no poses and no edges.")
    parts = list(edges_of(file, format, notes))
    if not parts:
        return []
    edges = _joined(parts)
    if len(parts) > 1:
        order = np.argsort(edges.lines, kind="stable")
        edges = ParsedEdges(*(column[order] for column in edges))
    _mend_information(file.path, edges, notes)
    return [edges]


def _joined(parts: Sequence[ParsedEdges]) -> ParsedEdges:
    return parts[0] if len(parts) == 1 else ParsedEdges(*map(np.concatenate, zip(*parts)))


def _mend_information(path: Path, edges: ParsedEdges, notes: list[str]) -> None:
    """Repair indefinite matrices in place, and mark those of all zeros as not stated."""
    relative = edges.kinds == Kind.CLOSURE
    conditions = np.zeros(len(relative), np.uint8)
    for chosen, allow_singular in ((relative, False), (~relative, True)):
        rows = np.flatnonzero(chosen)
        for block in np.split(rows, range(_MATRICES_AT_ONCE, len(rows), _MATRICES_AT_ONCE)):
            mended, conditions[block] = repair(
                edges.information[block], allow_singular=allow_singular
            )
            if conditions[block].any():
                edges.information[block] = mended
    unusable = np.flatnonzero(relative & (conditions == Condition.UNUSABLE))
    unstated = unusable[~edges.information[unusable].any(axis=(1, 2))]
    edges.information[unstated] = np.nan

    repaired = np.flatnonzero(conditions == Condition.REPAIRED)
    for rows, what in (
        (repaired, "not positive definite; repaired by weakening their correlations"),
        (unstated, "zero or missing; their noise is learned instead"),
    ):
        if len(rows):
            where = f"line {_examples(edges.lines[rows])}"
            notes.append(f"{path}: {len(rows):,} information matrices ({where}) were {what}.")


def _examples(numbers: np.ndarray) -> str:
    listed = ", ".join(map(str, numbers[:_EXAMPLES].tolist()))
    return listed + (", ..." if len(numbers) > _EXAMPLES else "")


def _with_odometry(pairs: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The first edge between each k and k + 1, in either direction, is odometry."""
    older, newer = np.minimum(*pairs.T), np.maximum(*pairs.T)
    consecutive = np.flatnonzero(newer - older == 1)
    _, first = np.unique(older[consecutive], return_index=True)
    kinds[consecutive[first]] = Kind.ODOMETRY
    return kinds


def _vertices(
    files: list[GraphFile], width: int, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Ascending ids and their poses. The first usable vertex of an id counts."""
    parts = [part for file in files for part in vertices_of(file)]
    ids, poses = map(np.concatenate, zip((np.zeros(0, np.uint64), np.zeros((0, width))), *parts))
    usable = np.isfinite(poses).all(axis=1)
    if not usable.all():
        notes.append(f"Ignored vertices that are no poses (id {_examples(ids[~usable])}).")
    ids, poses = ids[usable], poses[usable]
    distinct, first, place = np.unique(ids, return_index=True, return_inverse=True)
    clashing = np.unique(ids[(poses != poses[first[place]]).any(axis=1)])
    if len(clashing):
        notes.append(
            f"{len(clashing):,} poses have vertices that differ (id {_examples(clashing)}); the "
            "first counts. If these are different robots, give each its own ids."
        )
    return distinct, poses[first]


def _fixed(files: list[GraphFile], ids: Sequence[np.ndarray], notes: list[str]) -> int | None:
    """The pose that holds the map in place."""
    tables = [file.tables["FIX"].ids[:, 0] for file in files if "FIX" in file.tables]
    if not tables:
        return None
    named = np.unique(np.concatenate(tables))
    known = np.isin(named, np.concatenate([some.ravel() for some in ids]))
    if not known.all():
        notes.append(f"Ignored FIX of ids that are no poses ({_examples(named[~known])}).")
    if known.sum() > 1:
        notes.append(f"Of {known.sum():,} FIXed poses, only {named[known][0]} is held in place.")
    return int(named[known][0]) if known.any() else None
