"""Edges whose ends lie near each other along the odometry."""

from __future__ import annotations

import numpy as np

from robust_backend.robust.store.tables import NEIGHBOURS
from robust_backend.solver.jit import Record, leaf, wide
from robust_backend.solver.tables import NONE, WORLD

NEARBY = 24  # steps of odometry between the ends of edges that are neighbours
NEIGHBOUR_SEARCH = 256  # edges looked at, around each end


@leaf
def steps_between(poses: np.ndarray, tracks: np.ndarray, first: int, second: int) -> int:
    """Along the odometry. Poses of different segments are more than `NEARBY` apart."""
    steps = abs(tracks[first].depth - tracks[second].depth)
    return steps if steps > NEARBY or poses[first].segment == poses[second].segment else 1 << 40


@leaf
def separation(poses: np.ndarray, tracks: np.ndarray, a: Record, b: Record) -> tuple[int, bool]:
    """The steps between the ends of two edges, and whether the edges point opposite ways."""
    same = max(
        steps_between(poses, tracks, wide(a.source), wide(b.source)),
        steps_between(poses, tracks, wide(a.target), wide(b.target)),
    )
    crossed = max(
        steps_between(poses, tracks, wide(a.source), wide(b.target)),
        steps_between(poses, tracks, wide(a.target), wide(b.source)),
    )
    return min(same, crossed), crossed < same


@leaf
def _rank_neighbour(
    poses: np.ndarray, edges: np.ndarray, tracks: np.ndarray, listed: np.ndarray, row: int, new: int
) -> None:
    """Insert an edge among a row's neighbours, if it is one of the nearest."""
    steps, _ = separation(poses, tracks, edges[row], edges[new])
    last = wide(listed[NEIGHBOURS - 1])
    if steps > NEARBY or (
        last != NONE and steps >= separation(poses, tracks, edges[row], edges[last])[0]
    ):
        return
    for place in range(NEIGHBOURS):
        held = wide(listed[place])
        if steps > NEARBY or held == new:
            return
        theirs = (
            NEARBY + 1 if held == NONE else separation(poses, tracks, edges[row], edges[held])[0]
        )
        if steps < theirs:
            listed[place], new, steps = new, held, theirs


@leaf
def _are_nearest(
    poses: np.ndarray,
    edges: np.ndarray,
    tracks: np.ndarray,
    listed: np.ndarray,
    row: int,
    end: int,
    back: int,
) -> bool:
    """Can no edge that ends so many steps or more before one end be nearer than those listed?"""
    edge = edges[row]
    if listed[NEIGHBOURS - 1] == NONE:
        return False
    worst, _ = separation(poses, tracks, edge, edges[listed[NEIGHBOURS - 1]])
    own, other = (edge.target, edge.source) if end else (edge.source, edge.target)
    behind = tracks[own].depth - tracks[other].depth
    clear = (
        poses[own].segment != poses[other].segment or max(back - behind, behind - NEARBY) >= worst
    )
    return bool(clear and back >= worst)


@leaf
def find_neighbours(
    poses: np.ndarray, edges: np.ndarray, verdicts: np.ndarray, tracks: np.ndarray, row: int
) -> None:
    """Look back along the odometry from each end, for edges of the same kind."""
    edge, verdict = edges[row], verdicts[row]
    for end in range(1 if edge.source == WORLD else 0, 2):
        index, looks = wide(edge.target if end else edge.source), NEIGHBOUR_SEARCH
        for back in range(NEARBY + 1):
            if _are_nearest(poses, edges, tracks, verdict.neighbours, row, wide(end), back):
                break
            other = wide(tracks[index].latest_edge)
            while other != NONE and looks > 0:
                theirs = verdicts[other]
                alike = theirs.kind == verdict.kind and edges[other].form == edge.form
                if alike and not (theirs.copy or theirs.confirmed):
                    _rank_neighbour(poses, edges, tracks, verdict.neighbours, row, other)
                other, looks = wide(theirs.earlier), looks - 1
            if poses[index].parent_edge == NONE:
                break
            step = edges[poses[index].parent_edge]
            index = step.source + step.target - index
