"""What the map shows, as lines in space. The page and the picture both draw it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..formats.results import LOW_WEIGHT
from ..geometry import arrays
from ..graph import Graph, Kind
from ..result import STATUS_NAMES, Result, Status
from . import colours
from .accuracy import Accuracy

MOST_EDGES = 30_000  # drawn of each status; more would only darken the map
_SHADES = 10


class Line(NamedTuple):
    name: str
    label: str
    colour: str
    width: float
    points: np.ndarray  # (k, 3); a row of NaN breaks the line


class EdgeGroup(NamedTuple):
    """Edges of one status and one colour."""

    status: str
    colour: str
    opacity: float
    width: float
    ends: np.ndarray  # (k, 2, 3)


@dataclass(frozen=True)
class Scene:
    dimension: int
    lines: list[Line]  # in the order of drawing
    groups: list[EdgeGroup]
    counts: dict[str, int]  # edges of each status that have a place on the map, drawn or not
    ends: np.ndarray  # (m, 2, 3) for every edge of the result; NaN where it has no place


def build_scene(result: Result, graph: Graph, accuracy: Accuracy | None = None) -> Scene:
    points, before = (arrays.to_3d(p)[:, :3] for p in (result.poses, result.dead_reckoning))
    placed, segments = result.placed, result.segments
    lines = [Line("odometry", "odometry alone", colours.ODOMETRY, 1.0, _broken(before, segments))]
    if accuracy is not None:
        lines.append(Line("truth", "truth", colours.TRUTH, 1.0, accuracy.truth))
    if not placed.all():
        adrift = _broken(points[~placed], segments[~placed])
        lines.append(Line("unplaced", "not tied to the map", colours.UNPLACED, 1.2, adrift))
    after = _broken(points[placed], segments[placed])
    lines.append(Line("optimised", "optimised", colours.OPTIMISED, 1.2, after))

    ends = _ends(result, graph, points)
    plain_odometry = (result.kinds == Kind.ODOMETRY) & (result.weights >= LOW_WEIGHT)
    drawn = np.isfinite(ends).all(axis=(1, 2)) & ~plain_odometry & (result.kinds != Kind.GRAVITY)
    groups, counts = [], {}
    for status in (Status.REJECTED, Status.PENDING, Status.ACCEPTED):
        rows = np.flatnonzero(drawn & (result.status_codes == status))
        if len(rows):
            counts[STATUS_NAMES[status]] = len(rows)
            groups += _groups(status, thinned(rows, MOST_EDGES), result.weights, ends)
    return Scene(result.dimension, lines, groups, counts, ends)


def thinned(values: np.ndarray, most: int) -> np.ndarray:
    """At most so many rows, evenly spread."""
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]


def _broken(points: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """A polyline for each segment."""
    order = np.argsort(segments, kind="stable")
    return np.insert(points[order], np.flatnonzero(np.diff(segments[order])) + 1, np.nan, axis=0)


def _ends(result: Result, graph: Graph, points: np.ndarray) -> np.ndarray:
    """An edge runs between its poses, and a reference from its pose to where it would put it."""
    ends = np.full((len(result.pairs), 2, 3), np.nan)
    known = np.isin(result.pairs, result.ids).all(axis=1)
    ends[known] = points[np.searchsorted(result.ids, result.pairs[known])]
    for axis in range(result.dimension):
        measured = np.isin(result.kinds, (Kind.PRIOR, Kind.GNSS))
        measured &= (graph.information[:, axis, axis] > 0) & (result.status_codes != Status.INVALID)
        ends[measured, 1, axis] = graph.measurements[measured, axis]
    return ends


def _groups(
    status: Status, rows: np.ndarray, weights: np.ndarray, ends: np.ndarray
) -> list[EdgeGroup]:
    shades = np.round(weights[rows] * _SHADES) / _SHADES
    opacity, width = float(np.clip(8 / np.sqrt(len(rows)), 0.1, 0.8)), 1.0
    if status == Status.ACCEPTED:  # mostly short lines along the path, which would hide thin ones
        opacity, width = 0.8, float(np.clip(70 / np.sqrt(len(rows)), 1.0, 4.0))
    groups = []
    for shade in np.unique(shades)[::-1]:
        colour = colours.to_hex(colours.edge_colours(np.array([status]), np.array([shade]))[0])
        chosen = ends[rows[shades == shade]]
        groups.append(EdgeGroup(STATUS_NAMES[status], colour, opacity, width, chosen))
    return groups
