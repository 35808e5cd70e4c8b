"""The poses and edges that a fault acts on."""

from __future__ import annotations

import numpy as np

from robust_backend.errors import InputError
from robust_backend.graph import Kind
from robust_backend.simulation.world import World


def stretch(world: World, start: int, length: int) -> np.ndarray:
    """So many consecutive rows of the truth. The first pose cannot be one of them."""
    if start < 1 or length < 1 or start + length > len(world.truth):
        raise InputError(
            f"poses {start} to {start + length - 1} must lie between 1 and {len(world.truth) - 1}"
        )
    return np.arange(start, start + length)


def arriving(world: World, kind: Kind, poses: np.ndarray) -> np.ndarray:
    """For each edge, whether it is of this kind and its newer end is one of these poses."""
    return (world.edges.kinds == kind) & np.isin(world.edges.ends[:, 1], poses)


def share_of(mask: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The rows of a random share of the marked edges."""
    if not 0 <= share <= 1:
        raise InputError(f"a share must lie in [0, 1], not {share}")
    return rng.permutation(np.flatnonzero(mask))[: round(share * mask.sum())]


def chain(world: World) -> np.ndarray:
    """The rows of the odometry edges: the k-th leads from pose k to pose k + 1."""
    rows = np.flatnonzero(world.edges.kinds == Kind.ODOMETRY)
    if len(rows) != len(world.truth) - 1:
        raise InputError("this fault needs unbroken odometry: apply it before a cut or a restart")
    return rows
