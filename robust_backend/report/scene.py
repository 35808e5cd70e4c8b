"""What the map shows, as lines in space. The page and the picture both draw it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robust_backend.formats.results import KIND_NAMES, LOW_WEIGHT
from robust_backend.geometry import arrays
from robust_backend.graph import Graph, Kind, robots_of
from robust_backend.report import colours
from robust_backend.report.accuracy import Accuracy
from robust_backend.report.robots import Robot, describe_robots
from robust_backend.result import STATUS_NAMES, Result, Status

_SHADES = 10
_NOUNS = {
    Kind.CLOSURE: ("closure", "closures"),
    Kind.PRIOR: ("prior", "priors"),
    Kind.GNSS: ("GNSS fix", "GNSS fixes"),
    Kind.ODOMETRY: ("odometry edge", "odometry edges"),
}


class Line(NamedTuple):
    name: str  # odometry, truth, unplaced or optimised
    label: str
    robot: int | None
    colour: str
    width: float
    points: np.ndarray  # (k, 3); a row of NaN breaks the line


class Layer(NamedTuple):
    """The edges behind one count of the summary, such as the rejected closures."""

    kind: str
    verdict: str  # a status, or `weakened` for odometry
    label: str
    colour: str
    opacity: float
    width: float
    over_paths: bool
    rows: np.ndarray  # of the result's edges


@dataclass(frozen=True)
class Scene:
    dimension: int
    robots: list[Robot]
    lines: list[Line]  # in the order of drawing
    layers: list[Layer]
    ends: np.ndarray  # (m, 2, 3) for every edge of the result; NaN where it has no place


def build_scene(
    result: Result,
    graph: Graph,
    accuracy: Accuracy | None = None,
    robot_names: Sequence[str] = (),
) -> Scene:
    points = arrays.to_3d(result.poses)[:, :3]
    robots = describe_robots(result.ids, robot_names)
    lines = list(_lines(result, points, robots, accuracy))
    layers = list(_layers(result, several=len(robots) > 1))
    return Scene(result.dimension, robots, lines, layers, _ends(result, graph, points))


def shades(result: Result, rows: np.ndarray) -> tuple[list[str], np.ndarray]:
    """A few colours, and the index of the one for each of these edges."""
    steps = np.arange(_SHADES + 1) / _SHADES
    palette = [*colours.edge_colours(np.full(len(steps), Status.ACCEPTED), steps), colours.PENDING]
    nearest = np.round(result.weights[rows] * _SHADES).astype(int)
    pending = result.status_codes[rows] == Status.PENDING
    return [colours.to_hex(colour) for colour in palette], np.where(pending, len(steps), nearest)


def thinned(values: np.ndarray, most: int) -> np.ndarray:
    """At most so many rows, evenly spread."""
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]


def _lines(
    result: Result, points: np.ndarray, robots: list[Robot], accuracy: Accuracy | None
) -> Iterator[Line]:
    owners, several = robots_of(result.ids), len(robots) > 1
    before = arrays.to_3d(result.dead_reckoning)[:, :3]
    width = 2.0 if several else 1.2  # a thin line shows little of its colour

    def path(positions: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return _broken(positions[chosen], result.segments[chosen])

    for robot in robots:
        line = path(before, owners == robot.number)
        yield Line("odometry", "odometry alone", robot.number, colours.ODOMETRY, 1.0, line)
    if accuracy is not None:
        yield Line("truth", "truth", None, colours.TRUTH, 1.0, accuracy.truth)
    for robot in robots:
        own = owners == robot.number
        if len(line := path(points, own & ~result.placed)):
            colour = robot.colour if several else colours.UNPLACED
            yield Line("unplaced", "not tied to the map", robot.number, colour, width, line)
        if len(line := path(points, own & result.placed)):
            yield Line("optimised", "optimised", robot.number, robot.colour, width, line)


def _layers(result: Result, several: bool) -> Iterator[Layer]:
    """Gravity and invalid edges are not drawn, and sound odometry is the path itself."""
    for kind, (noun, plural) in _NOUNS.items():
        for status in (Status.ACCEPTED, Status.PENDING, Status.REJECTED):
            chosen = (result.kinds == kind) & (result.status_codes == status)
            verdict = STATUS_NAMES[status]
            if kind == Kind.ODOMETRY and status == Status.ACCEPTED:
                chosen, verdict = chosen & (result.weights < LOW_WEIGHT), "weakened"
            rows = np.flatnonzero(chosen)
            if not len(rows):
                continue
            label = f"{len(rows):,} {verdict} {noun if len(rows) == 1 else plural}"
            typical = colours.edge_colours(np.array([status]), np.array([verdict == "accepted"]))
            opacity, width = float(np.clip(8 / np.sqrt(len(rows)), 0.1, 0.8)), 1.0
            # Accepted edges are mostly short and along the path, which would hide thin ones.
            if status == Status.ACCEPTED:
                opacity, width = 0.8, float(np.clip(70 / np.sqrt(len(rows)), 1.0, 4.0))
            # Among several robots, closures would hide the colours of the paths.
            over_paths = kind == Kind.ODOMETRY or not (several or status == Status.REJECTED)
            style = colours.to_hex(typical[0]), opacity, width, over_paths
            yield Layer(KIND_NAMES[kind], verdict, label, *style, rows)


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
