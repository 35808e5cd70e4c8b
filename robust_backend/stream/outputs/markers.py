"""The graph as a `visualization_msgs/MarkerArray`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robust_backend.geometry.poses import IDENTITY
from robust_backend.graph import Kind
from robust_backend.result import Status
from robust_backend.stream.outputs.cdr import Writer
from robust_backend.stream.outputs.tables import edge_ends, spatial_poses
from robust_backend.stream.solving.solution import Solution

_LINE_LIST, _POINTS = 5, 8
_ADD, _DELETE = 0, 2
_BLUE, _GREY = (0.15, 0.45, 0.85, 1.0), (0.6, 0.6, 0.6, 0.8)
_GREEN, _AMBER, _RED = (0.1, 0.7, 0.3, 1.0), (0.95, 0.7, 0.1, 1.0), (0.85, 0.15, 0.15, 0.6)
_NAMES = ("odometry", "unplaced", "accepted", "pending", "rejected", "references")


class MarkerLayer(NamedTuple):
    """One marker. `points` is (n, 2, 3) for lines, or (n, 1, 3); `colours` is (n, 4) or empty."""

    points: np.ndarray
    colour: tuple[float, ...]
    colours: np.ndarray = np.zeros((0, 4))


def markers(solution: Solution, stamp: int) -> bytes:
    """A namespace for each layer. Every distribution since Humble has this layout of `Marker`."""
    writer = Writer().pack("I", len(_NAMES))
    for name, layer in zip(_NAMES, _layers(solution)):
        lines = layer.points.shape[1] == 2
        writer.header(stamp, solution.map_frame).string(name)
        writer.pack(
            "i", 0, _LINE_LIST if lines else _POINTS, _ADD if len(layer.points) else _DELETE
        )
        writer.doubles(IDENTITY).doubles((0.05, 0, 0) if lines else (0.25, 0.25, 0))
        writer.pack("f", *layer.colour).time(0).pack("?", False)
        writer.pack("I", layer.points.size // 3).doubles(layer.points)
        colours = np.repeat(layer.colours.astype("<f4"), layer.points.shape[1], axis=0)
        writer.pack("I", len(colours)).array(colours, alignment=4)
        writer.string("").header(0, "").string("").pack("I", 0, 0)  # no texture
        writer.string("")  # no text
        writer.string("").string("").pack("I", 0).pack("?", False)  # no mesh
    return writer.done()


def _layers(solution: Solution) -> list[MarkerLayer]:
    result = solution.result
    if result is None:
        return len(_NAMES) * [MarkerLayer(np.zeros((0, 2, 3)), _GREY)]
    rows, ends = edge_ends(result)
    lines = spatial_poses(solution)[ends, :3]
    kinds, status, weights = result.kinds[rows], result.status_codes[rows], result.weights[rows]
    odometry, closure = kinds == Kind.ODOMETRY, kinds == Kind.CLOSURE
    placed = result.placed[ends[:, 0]]
    accepted = closure & (status == Status.ACCEPTED)
    references = (kinds == Kind.PRIOR) | (kinds == Kind.GNSS)
    return [
        MarkerLayer(lines[odometry & placed], _BLUE),
        MarkerLayer(lines[odometry & ~placed], _GREY),
        MarkerLayer(lines[accepted], _GREEN, _by_weight(weights[accepted])),
        MarkerLayer(lines[closure & (status == Status.PENDING)], _AMBER),
        MarkerLayer(lines[closure & (status == Status.REJECTED)], _RED),
        MarkerLayer(lines[references, :1], _GREEN, _by_weight(weights[references])),
    ]


def _by_weight(weights: np.ndarray) -> np.ndarray:
    """From red at 0 to green at 1."""
    return np.outer(weights, _GREEN) + np.outer(1 - weights, _RED)
