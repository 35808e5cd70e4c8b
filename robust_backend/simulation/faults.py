"""Ways in which a front-end goes wrong. Each takes a world and returns a worse one.

A `share` is the part of all closures that is false afterwards, in a world that had none.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from robust_backend.errors import InputError
from robust_backend.geometry import arrays
from robust_backend.graph import Kind
from robust_backend.simulation.accuracy import positions
from robust_backend.simulation.world import Edges, World

CLUSTER = 10  # closures in one cluster of look-alike places
_CLEARLY_FALSE = 20  # chi-square per degree of freedom, at the truth, that a lie must exceed
_LOOKS = 4  # pairs of places compared for each cluster; the two most alike are confused
_ATTEMPTS = 50


def scattered(world: World, share: float, seed: int = 0, reach: int | None = None) -> World:
    """False closures between unrelated poses, at most `reach` poses apart if that is given."""
    rng, count = np.random.default_rng([seed, 1]), _count(world, share)

    def propose() -> Edges:
        newer = rng.integers(3, len(world.truth), count + 10)
        older = rng.integers(np.maximum(newer - reach, 0) if reach else 0, newer - 1)
        lies = replace(donors(world, len(newer), rng), ends=np.c_[older, newer])
        return lies[is_clear(world, lies)]

    return _with_lies(world, propose, count, "nearby" if reach else "scattered")


def nearby(world: World, share: float, seed: int = 0) -> World:
    """False closures between poses at most 50 apart, where drift is too small to expose them."""
    return scattered(world, share, seed, reach=50)


def aliased(world: World, share: float, seed: int = 0) -> World:
    """Clusters of false closures that agree with each other, as two look-alike corridors give."""
    rng, truth = np.random.default_rng([seed, 2]), world.truth
    clusters = -(-_count(world, share) // CLUSTER)
    if len(truth) < 5 * CLUSTER:
        raise InputError(f"look-alike places need a run of at least {5 * CLUSTER} poses")

    def propose() -> Edges:
        starts = np.sort(rng.integers(0, len(truth) - CLUSTER, (_LOOKS * clusters, 2)), axis=1)
        starts = starts[starts[:, 1] - starts[:, 0] >= 3 * CLUSTER]
        ends = starts[:, None, :] + np.arange(CLUSTER)[:, None]  # (cluster, closure, end)
        lies = donors(world, CLUSTER * len(starts), rng)
        older, newer = truth[ends[..., 0]], truth[ends[..., 1]]
        mistaken = arrays.compose(older[:, :1], lies.measurements[::CLUSTER, None])
        mistaken = arrays.compose(mistaken, arrays.between(newer[:, :1], newer))
        exact = arrays.between(older, mistaken).reshape(lies.measurements.shape)
        noise = lies.residuals(truth[lies.ends[:, 0]], truth[lies.ends[:, 1]])
        measurements = arrays.compose(exact, arrays.exp(noise))
        lies = replace(lies, ends=ends.reshape(-1, 2), measurements=measurements)
        unlike = np.linalg.norm(positions(exact), axis=1).reshape(-1, CLUSTER).max(axis=1)
        clear = np.flatnonzero(is_clear(world, lies).reshape(-1, CLUSTER).all(axis=1))
        best = clear[np.argsort(unlike[clear])]
        return lies[(CLUSTER * best[:, None] + np.arange(CLUSTER)).ravel()]

    return _with_lies(world, propose, CLUSTER * clusters, "aliased")


def slipped(world: World, degrees: float = 23, seed: int = 0) -> World:
    """One odometry edge turns by `degrees` too much, inside loops so that it can be found."""
    spans = true_closures(world).ends
    size = len(world.truth)
    loops = np.cumsum(np.bincount(spans[:, 0], None, size) - np.bincount(spans[:, 1], None, size))
    edges = world.edges
    inside = loops[edges.ends[:, 0]] >= loops.max() / 2
    row = np.random.default_rng([seed, 3]).choice(
        np.flatnonzero(inside & (edges.kinds == Kind.ODOMETRY))
    )
    turn = np.zeros(edges.information.shape[1])
    turn[-1] = np.radians(degrees)
    turned = arrays.compose(edges.measurements[row], arrays.exp(turn))
    edges = edges.updated(row, measurements=turned, slipped=True, bias=edges.bias[row] + turn)
    note = f"slip of {degrees:.0f} degrees after pose {edges.ends[row, 0]}"
    return world.changed(note, edges=edges)


def cut(world: World, pieces: int, robots: bool = False) -> World:
    """Break the odometry into equal pieces.

    With `robots`, each piece is a robot: the top byte of its ids is its number, the rest counts
    from 0, and all drive at the same time.
    """
    size = len(world.truth)
    if not 1 <= pieces <= min(size // 2, 256):
        raise InputError(f"a run of {size} poses cannot be cut into {pieces} pieces")
    piece = np.arange(size) * pieces // size
    first, second = piece[world.edges.ends].T
    edges = world.edges[(world.edges.kinds != Kind.ODOMETRY) | (first == second)]
    if not robots:
        return world.changed(f"{pieces} pieces", edges=edges)
    start = np.searchsorted(piece, piece)
    ids = (piece.astype(np.uint64) << np.uint64(56)) + (np.arange(size) - start).astype(np.uint64)
    stamps = world.stamps - world.stamps[start] + piece / pieces  # they take turns to report
    return world.changed(f"{pieces} robots", edges=edges, ids=ids, stamps=stamps)


def true_closures(world: World) -> Edges:
    closures = world.edges[world.true_closures]
    if not len(closures):
        raise InputError("this fault needs a true closure, and the run never revisits a place")
    return closures


def _count(world: World, share: float) -> int:
    if not 0 <= share <= 0.99:
        raise InputError(f"the share of false closures must lie in [0, 0.99], not {share}")
    return max(1, round(len(true_closures(world)) * share / (1 - share))) if share else 0


def donors(world: World, count: int, rng: np.random.Generator) -> Edges:
    """True closures, to lend a lie their measurement and information so that it looks like one."""
    closures = true_closures(world)
    return replace(closures[rng.integers(len(closures), size=count)], false=np.ones(count, bool))


def is_clear(world: World, lies: Edges) -> np.ndarray:
    """A lie that happens to fit the truth is no lie."""
    return lies.chi2(world.truth) > _CLEARLY_FALSE * lies.information.shape[1]


def _with_lies(world: World, propose: Callable[[], Edges], count: int, name: str) -> World:
    if count == 0:
        return world
    lies = world.edges[:0]
    for _ in range(_ATTEMPTS):
        lies += propose()
        if len(lies) >= count:
            return world.changed(f"{count} {name}", edges=world.edges + lies[:count])
    raise InputError("closures are so noisy that a false one cannot be told from a true one")
