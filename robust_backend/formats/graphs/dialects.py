"""What the numbers of each record mean, in our conventions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robust_backend.errors import InputError
from robust_backend.formats.graphs.records import (
    EDGES,
    LAYOUTS,
    PRIORS,
    VERTICES,
    GraphFile,
    RecordTable,
)
from robust_backend.geometry import arrays, conventions
from robust_backend.graph import Kind

FORMATS = ("g2o", "toro", "isam", "gtsam")

_FORMAT_OF_TAG = {"EDGE": "toro", "CONSTRAINT2": "isam"}
_SHARED_TAGS = ("EDGE2", "EDGE3")
_ISAM_TAGS = {"CONSTRAINT2", "POSE3D_INIT", "SOLVE", "EDGE3_INIT", "EDGE3_TRUE"}
_CLEAR_LEAD = 0.25  # in the share of edges whose matrix makes sense


class ParsedEdges(NamedTuple):
    """Columns of a Graph, with the line that each row came from."""

    lines: np.ndarray
    pairs: np.ndarray
    measurements: np.ndarray
    information: np.ndarray
    kinds: np.ndarray  # CLOSURE for every edge between two poses
    offsets: np.ndarray


def vertices_of(file: GraphFile) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Ids and poses, for each kind of vertex record."""
    for tag, table in file.tables.items():
        if tag in VERTICES:
            yield table.ids[:, 0], _normalised(_poses(table.values))


def edges_of(file: GraphFile, format: str | None, notes: list[str]) -> Iterator[ParsedEdges]:
    """The edges and priors, for each kind of record. `format` decides on tags that tools share."""
    for tag, table in file.tables.items():
        if tag in _SHARED_TAGS:
            yield _relative_edges(tag, table, format or _recognise(file, tag, notes))
        elif tag == "ODOMETRY":
            chosen = format if format in ("isam", "gtsam") else _isam_or_gtsam(file, tag, notes)
            yield _relative_edges(tag, table, chosen)
        elif tag in EDGES:
            yield _relative_edges(tag, table, _FORMAT_OF_TAG.get(tag, "g2o"))
        elif tag == "EDGE_SE3_PRIORVEC":
            yield _gravity(file, table)
        elif tag in ("EDGE_PRIOR_SE2", "EDGE_SE3_PRIOR"):
            yield _pose_priors(file, tag, table)
        elif tag in PRIORS:
            yield _position_priors(tag, table)


def _split(tag: str, table: RecordTable) -> tuple[np.ndarray, np.ndarray]:
    """The poses that records measure, and the numbers of their matrices."""
    count = 6 if LAYOUTS[tag].dimension == 2 else 21
    return _poses(table.values[:, :-count]), table.values[:, -count:]


def _poses(values: np.ndarray) -> np.ndarray:
    return conventions.poses_from_euler(values) if values.shape[1] == 6 else values.copy()


def _normalised(poses: np.ndarray) -> np.ndarray:
    """With unit quaternions. A zero quaternion becomes NaN."""
    if poses.shape[1] == 7:
        poses[:, 3:] /= np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)
    return poses


def _edges(
    table: RecordTable, measurements: np.ndarray, information: np.ndarray, kind: Kind
) -> ParsedEdges:
    pairs = table.ids if kind == Kind.CLOSURE else table.ids[:, [0, 0]]
    kinds = np.full(len(pairs), kind, np.uint8)
    offsets = np.zeros((len(pairs), 2 if measurements.shape[1] == 3 else 3))
    return ParsedEdges(table.lines, pairs, measurements, information, kinds, offsets)


def _relative_edges(tag: str, table: RecordTable, format: str) -> ParsedEdges:
    measurements, numbers = _split(tag, table)
    if format == "isam":
        information = conventions.information_from_isam(numbers, measurements)
    elif format == "gtsam" and tag != "EDGE3":
        information = _information_from_gtsam(numbers)
    elif format == "toro" or tag == "EDGE3":  # g2o and GTSAM read EDGE3 as TORO does
        information = conventions.information_from_toro(numbers, measurements)
    else:
        information = conventions.information_from_g2o(numbers)
    return _edges(table, measurements, information, Kind.CLOSURE)


def _information_from_gtsam(numbers: np.ndarray) -> np.ndarray:
    """From a covariance's upper triangle, or from a diagonal one in TORO's order."""
    covariance = conventions.from_upper_triangle(numbers)
    as_toro = ~numbers[:, [1, 4, 5]].any(axis=1)
    covariance[as_toro] = numbers[as_toro][:, [0, 2, 3], None] * np.eye(3)
    covariance, conditions = conventions.repair(covariance)
    usable = conditions != conventions.Condition.UNUSABLE
    information = np.zeros_like(covariance)
    information[usable] = np.linalg.inv(covariance[usable])
    return information


def _recognise(file: GraphFile, tag: str, notes: list[str]) -> str:
    """Whether these edges are TORO's or iSAM's, which use the same tags."""
    table = file.tables[tag]
    measurements, numbers = _split(tag, table)
    stated = numbers.any(axis=1)
    if not stated.any():
        return "toro"
    measurements, numbers = measurements[stated], numbers[stated]
    _, conditions = conventions.repair(conventions.information_from_toro(numbers, measurements))
    fits_toro = np.mean(conditions == conventions.Condition.SOUND)
    roots = np.einsum("kii->ki", conventions.from_upper_triangle(numbers))
    fits_isam = np.mean((roots > 0).all(axis=1))
    if tag == "EDGE2" and abs(fits_toro - fits_isam) > _CLEAR_LEAD:
        return "toro" if fits_toro > fits_isam else _isam_or_gtsam(file, tag, notes)
    if _ISAM_TAGS & {*file.tables, *file.skipped}:
        return "isam"
    if "ODOMETRY" in file.tables:
        return _isam_or_gtsam(file, "ODOMETRY", [])
    doubt = f"{file.path}:{table.lines[0]}: {tag} may be TORO's (information) or iSAM's (its root)"
    if tag == "EDGE2":  # their orders differ, so a wrong guess would scramble the axes
        raise InputError(f"{doubt}; say which with --format toro or --format isam")
    if "VERTEX3" in file.tables:
        notes.append(f"{doubt}. Read as TORO, since there are vertices; else use --format isam.")
        return "toro"
    notes.append(f"{doubt}. Read as iSAM, since there are no vertices; else use --format toro.")
    return "isam"


def _isam_or_gtsam(file: GraphFile, tag: str, notes: list[str]) -> str:
    """Whether 2D edges hold iSAM's root of the information, or GTSAM's covariance.

    The heading's entry tells: read the wrong way, it gives a sigma of more than a radian.
    """
    numbers = _split(tag, file.tables[tag])[1]
    headings = np.where(numbers[:, 5] == 0, numbers[:, 3], numbers[:, 5])
    headings = headings[headings > 0]
    if _ISAM_TAGS & {*file.tables, *file.skipped} or not len(headings) or np.median(headings) >= 1:
        return "isam"
    notes.append(
        f"{file.path}: {tag} was read as GTSAM's (covariance), since as iSAM's (the root of the "
        "information) its sigmas would exceed a radian; else use --format isam."
    )
    return "gtsam"


def _position_priors(tag: str, table: RecordTable) -> ParsedEdges:
    axes = 2 if tag.endswith("XY") else 3
    dimension = LAYOUTS[tag].dimension
    measurements, information = _blank(dimension, len(table.lines))
    measurements[:, :axes] = table.values[:, :axes]
    information[:, :axes, :axes] = conventions.from_upper_triangle(table.values[:, axes:])
    return _edges(table, measurements, information, Kind.PRIOR)


def _blank(dimension: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Identity measurements and zero information."""
    freedom = 3 if dimension == 2 else 6
    return np.tile(arrays.identity(dimension), (count, 1)), np.zeros((count, freedom, freedom))


def _pose_priors(file: GraphFile, tag: str, table: RecordTable) -> ParsedEdges:
    """Priors on a sensor's pose, as priors on the body's pose or on a point of the body."""
    dimension = LAYOUTS[tag].dimension
    sensed, numbers = _split(tag, table)
    sensed, stated = _normalised(sensed), conventions.information_from_g2o(numbers)
    mounts = _mounts(file, table) if dimension == 3 else np.zeros_like(sensed)
    to_body = arrays.inverse(mounts)
    information = arrays.carried_information(stated, to_body)
    priors = _edges(table, arrays.compose(sensed, to_body), information, Kind.PRIOR)

    points = ~stated[:, dimension:].any(axis=(1, 2))
    priors.information[points] = conventions.to_parent_axes(stated[points], sensed[points])
    priors.measurements[points] = arrays.identity(dimension)
    priors.measurements[points, :dimension] = sensed[points, :dimension]
    priors.offsets[points] = mounts[points, :dimension]
    return priors


def _mounts(file: GraphFile, table: RecordTable) -> np.ndarray:
    """The sensor's pose on the body for each EDGE_SE3_PRIOR."""
    known = {}
    if parameters := file.tables.get("PARAMS_SE3OFFSET"):
        known = dict(zip(parameters.ids[:, 0].tolist(), parameters.values))
    for line, name in zip(table.lines.tolist(), table.ids[:, 1].tolist()):
        if name not in known:
            raise InputError(f"{file.path}:{line}: the file has no PARAMS_SE3OFFSET {name}")
    return _normalised(np.array([known[name] for name in table.ids[:, 1].tolist()]))


def _gravity(file: GraphFile, table: RecordTable) -> ParsedEdges:
    """hdl_graph_slam's record of a world direction and that direction as the body sees it."""
    world, body = table.values[:, :3], table.values[:, 3:6]
    slanted = world[:, :2].any(axis=1) | (world[:, 2] == 0)
    if slanted.any():
        line = table.lines[slanted][0]
        raise InputError(f"{file.path}:{line}: EDGE_SE3_PRIORVEC must be about the vertical")
    measurements, information = _blank(3, len(world))
    measurements[:, :3] = np.sign(world[:, 2:]) * body / np.linalg.norm(body, axis=1, keepdims=True)
    stated = conventions.from_upper_triangle(table.values[:, 6:])
    information[:, 3, 3] = information[:, 4, 4] = np.einsum("kii->k", stated) / 3
    return _edges(table, measurements, information, Kind.GRAVITY)
