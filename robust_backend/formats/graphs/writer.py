"""A Graph to a g2o file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robust_backend.errors import InputError, check_type
from robust_backend.formats.text import PathLike, format_rows, replacing
from robust_backend.geometry import arrays, conventions
from robust_backend.graph import Graph, Kind
from robust_backend.result import STATUS_NAMES, Result, Status

LARGEST_G2O_ID = 2**31 - 1

_EDGES_AT_ONCE = 50_000
_SOLVED_REMARK = """\
# Optimised by robust_backend. Information is as it counted in the solve: scaled by each
# edge's weight and by the learned noise. Edges that did not count are comments.
"""


def write_graph(
    graph: Graph, path: PathLike, result: Result | None = None, *, renumber: bool = False
) -> None:
    """Write a graph in g2o's format, with a vertex for every pose.

    With its `result`, write it as solved: the vertices are the optimised poses, information is
    scaled by each edge's weight and the learned noise, and edges of no weight become comments.
    `renumber` replaces the ids by small ones in the same order, since g2o's have only 31 bits.
    """
    check_type("graph", graph, Graph, "a Graph")
    check_type("result", result, Result | None, "a Result")
    graph = replace(graph, information=_stated_information(graph))
    remarks = np.where(_is_finite(graph), "", "# invalid: ").astype(object)
    if result is not None:
        graph = _as_solved(graph, result)
        unused = np.flatnonzero(result.weights == 0)
        labels = np.array([f"# {name}: " for name in STATUS_NAMES], object)
        labels[Status.ACCEPTED] = "# weight 0: "
        remarks[unused] = labels[result.status_codes[unused]]
    graph = _with_all_vertices(graph, graph.pairs[remarks == ""])
    if renumber:
        graph = _renumbered(graph)
    with replacing(path) as stream, np.errstate(all="ignore"):
        stream.writelines(f"{line}\n" for line in _lines(graph, remarks))
        if result is not None:
            stream.write(_SOLVED_REMARK)


def _is_finite(graph: Graph) -> np.ndarray:
    finite = np.isfinite(graph.measurements).all(axis=1)
    return finite & np.isfinite(graph.information).all(axis=(1, 2))


def _stated_information(graph: Graph) -> np.ndarray:
    """g2o cannot say "not stated": give such edges the diagonal that is typical of the others."""
    unstated = np.isnan(graph.information).all(axis=(1, 2))
    if not unstated.any():
        return graph.information
    diagonals = np.einsum("kii->ki", graph.information)
    sound = _is_finite(graph) & (graph.kinds <= Kind.CLOSURE) & (diagonals > 0).all(axis=1)
    typical = np.median(diagonals[sound], axis=0) if sound.any() else np.ones(diagonals.shape[1])
    return np.where(unstated[:, None, None], np.diag(typical), graph.information)


def _as_solved(graph: Graph, result: Result) -> Graph:
    if not np.array_equal(graph.pairs, result.pairs):
        raise InputError("the result is not that of this graph: their edges differ")
    scale = np.where(result.weights > 0, result.weights / result_sigmas(result) ** 2, 1.0)
    information = graph.information * scale[:, None, None]
    return replace(graph, information=information, vertex_ids=result.ids, vertex_poses=result.poses)


def result_sigmas(result: Result) -> np.ndarray:
    """For each edge, its learned sigma over its stated one."""
    factors = np.ones(len(Kind))
    factors[[Kind.ODOMETRY, Kind.CLOSURE]] = result.noise.odometry, result.noise.closures
    return factors[result.kinds]


def _with_all_vertices(graph: Graph, pairs: np.ndarray) -> Graph:
    """Give each pose in `pairs` a vertex, by dead reckoning from the last one that has one."""
    ids = np.union1d(graph.vertex_ids, pairs.ravel())
    poses = np.tile(arrays.identity(graph.dimension), (len(ids), 1))
    stated = np.searchsorted(ids, graph.vertex_ids)
    poses[stated] = graph.vertex_poses.reshape(-1, poses.shape[1])
    if len(stated) < len(ids):
        anchors = np.zeros(len(ids), int)
        anchors[stated] = stated
        anchors = np.maximum.accumulate(anchors)
        path = arrays.accumulate(_steps(graph, ids))
        reckoned = arrays.compose(poses[anchors], arrays.between(path[anchors], path))
        poses = np.where((anchors == np.arange(len(ids)))[:, None], poses, reckoned)
    return replace(graph, vertex_ids=ids, vertex_poses=poses)


def _steps(graph: Graph, ids: np.ndarray) -> np.ndarray:
    """The odometry that leads to each pose from the one before, or no motion where it has none."""
    odometry = graph.take((graph.kinds == Kind.ODOMETRY) & _is_finite(graph))
    motions = odometry.measurements.copy()
    if graph.dimension == 3:
        motions[~motions[:, 3:].any(axis=1), 6] = 1.0
        motions[:, 3:] /= np.linalg.norm(motions[:, 3:], axis=1, keepdims=True)
    backwards = odometry.pairs[:, 0] > odometry.pairs[:, 1]
    motions[backwards] = arrays.inverse(motions[backwards])
    steps = np.tile(arrays.identity(graph.dimension), (len(ids), 1))
    steps[np.searchsorted(ids, odometry.pairs.max(axis=1))] = motions
    return steps


def _renumbered(graph: Graph) -> Graph:
    """Ids from 0. Only consecutive ids stay consecutive, so that odometry reads back as such."""
    ids = np.union1d(graph.vertex_ids, graph.pairs.ravel())
    small = np.r_[0, np.cumsum(np.where(np.diff(ids) == 1, 1, 2))].astype(np.uint64)
    fixed = graph.fixed
    return replace(
        graph,
        pairs=small[np.searchsorted(ids, graph.pairs)],
        vertex_ids=small[np.searchsorted(ids, graph.vertex_ids)],
        fixed=None if fixed is None else int(small[np.searchsorted(ids, np.uint64(fixed))]),
    )


def _lines(graph: Graph, remarks: np.ndarray) -> Iterator[str]:
    """FIX and comments come last, because GTSAM reads no 2D edge that follows one."""
    mounts = np.zeros(len(graph.pairs), int)
    priors = np.isin(graph.kinds, (Kind.PRIOR, Kind.GNSS))
    if graph.dimension == 3 and priors.any():
        offsets, place = np.unique(_offsets(graph)[priors], axis=0, return_inverse=True)
        mounts[priors] = place.ravel()
        for row in format_rows(np.arange(len(offsets)), offsets):
            yield f"PARAMS_SE3OFFSET {row} 0 0 0 1"
    tag = "VERTEX_SE2" if graph.dimension == 2 else "VERTEX_SE3:QUAT"
    yield from (f"{tag} {row}" for row in format_rows(graph.vertex_ids, graph.vertex_poses))

    def edges(chosen: np.ndarray) -> Iterator[str]:
        for start in range(0, len(chosen), _EDGES_AT_ONCE):
            rows = chosen[start : start + _EDGES_AT_ONCE]
            yield from remarks[rows] + _edge_lines(graph.take(rows), mounts[rows])

    yield from edges(np.flatnonzero(remarks == ""))
    if graph.fixed is not None:
        yield f"FIX {graph.fixed}"
    yield from edges(np.flatnonzero(remarks != ""))


def _edge_lines(graph: Graph, mounts: np.ndarray) -> np.ndarray:
    """A line for each edge, in their order."""
    lines = np.empty(len(graph.pairs), object)

    def put(rows: np.ndarray, tag: str, *columns: np.ndarray) -> None:
        lines[rows] = [f"{tag} {row}" for row in format_rows(*(part[rows] for part in columns))]

    measured, pose = graph.measurements, graph.pairs[:, 0]
    upper = conventions.information_to_g2o(graph.information)
    relative, gravity = graph.kinds <= Kind.CLOSURE, graph.kinds == Kind.GRAVITY
    if graph.dimension == 2:
        points = ~relative & ~graph.information[:, 2].any(axis=1)
        put(relative, "EDGE_SE2", graph.pairs, measured, upper)
        put(~relative & ~points, "EDGE_PRIOR_SE2", pose, measured, upper)
        if points.any():
            world = conventions.to_parent_axes(graph.information, measured)[:, :2, :2]
            positions = measured[:, :2] - _turned_offsets(graph)
            put(points, "EDGE_PRIOR_SE2_XY", pose, positions, conventions.to_upper_triangle(world))
    else:
        put(relative, "EDGE_SE3:QUAT", graph.pairs, measured, upper)
        put(~relative & ~gravity, "EDGE_SE3_PRIOR", pose, mounts, measured, upper)
        vertical = np.tile([0, 0, 1], (len(pose), 1))
        isotropic = np.outer(graph.information[:, 3, 3], conventions.to_upper_triangle(np.eye(3)))
        put(gravity, "EDGE_SE3_PRIORVEC", pose, vertical, measured[:, :3], isotropic)
    return lines


def _offsets(graph: Graph) -> np.ndarray:
    return np.zeros((len(graph.pairs), graph.dimension)) if graph.offsets is None else graph.offsets


def _turned_offsets(graph: Graph) -> np.ndarray:
    """Offsets in the world frame, at the vertices' headings: g2o's 2D priors cannot hold one."""
    if not len(graph.vertex_ids):
        return _offsets(graph)
    place = np.searchsorted(graph.vertex_ids, graph.pairs[:, 0]).clip(max=len(graph.vertex_ids) - 1)
    rotations = arrays.rotation_matrices(graph.vertex_poses[place])
    return np.einsum("kij,kj->ki", rotations, _offsets(graph))
