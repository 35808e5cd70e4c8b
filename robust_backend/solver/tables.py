"""The solver's memory: a table each for poses, edges, cliques and segments, and two pools.

The block size is part of each table's type, so one source compiles for 2D and for 3D.
Lists are threaded through the tables by row number, and end at `NONE`.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref

from robust_backend.solver.jit import entry

NONE = -1
WORLD = 0  # pose 0 is the map frame itself: never a variable, and the start of every unary edge

RELATIVE, POINT, DIRECTION = 0, 1, 2  # what an edge measures: a pose, a position or an axis

SIZE_CLASSES = 160


@cache
def pose_type(dof: int, width: int) -> np.dtype:
    return np.dtype(
        [
            ("point", "f8", width),  # where the pose is linearised
            ("delta", "f8", dof),  # the estimate is retract(point, delta)
            ("swept", "f8", dof),  # delta when the cliques below last heard of it
            ("column", "f8", (dof, dof)),  # scratch for marginals
            ("stamp", "i8"),  # which pass `column` or `slot` belongs to
            ("moved", "i8"),  # the last sweep in which delta changed
            ("recent", "i8"),  # the factorisation that must eliminate it last
            ("slot", "i4"),  # scratch: a place in a front or in a list
            ("clique", "i4"),  # where it is eliminated; NONE while it is only dead-reckoned
            ("first_end", "i4"),  # its edges, each as 2 * row + (0 at the source, 1 at the target)
            ("parent_edge", "i4"),  # the odometry that created it; NONE at a segment's start
            ("base", "i4"),  # in the tail: its nearest ancestor that is not
            ("segment", "i4"),
            ("next_unswept", "i4"),
            ("next_shifted", "i4"),
            ("unswept", "?"),
            ("shifted", "?"),  # is it in the list of poses whose points a sweep has moved?
        ],
        align=True,
    )


@cache
def edge_type(dof: int, width: int) -> np.dtype:
    return np.dtype(
        [
            ("source", "i4"),
            ("target", "i4"),
            ("clique", "i4"),  # the front that it is summed into
            ("next_in_clique", "i4"),  # or in the list of edges that wait for one
            ("next_end", "i4", 2),
            ("form", "u1"),
            ("linked", "?"),  # is it in its poses' lists?
            ("waiting", "?"),
            ("stale", "?"),  # must it be linearised again?
            ("weight", "f8"),
            ("applied", "f8"),  # the weight that the present factorisation holds
            ("measurement", "f8", width),
            ("arm", "f8", 3),  # the body's point or direction, for those forms
            ("whitener", "f8", (dof, dof)),  # upper triangular W, with W'W the information
            ("error", "f8", dof),  # whitened, at the linearisation points
            ("jacobians", "f8", (2, dof, dof)),  # whitened, by source and by target
        ],
        align=True,
    )


# A clique's front is a square of side `dof * size + 1`, stored by rows, of which the upper triangle
# counts. The last column is the right-hand side. The first `dof * pivots` rows are the Cholesky
# factor's, with each diagonal entry inverted, and the rest is the Schur complement for the parent.
CLIQUE = np.dtype(
    [
        ("front", "i8"),  # offset in the pool of fronts
        ("members", "i8"),  # offset in the pool of members: pivots, then separator
        ("born", "i8"),  # rises from child to parent
        ("solved", "i8"),  # the factorisation for which its pivots' deltas hold
        ("size", "i4"),
        ("pivots", "i4"),
        ("size_class", "i4"),  # a clique keeps its storage when it is recycled
        ("parent", "i4"),
        ("first_child", "i4"),
        ("next_sibling", "i4"),
        ("first_edge", "i4"),
        ("next_listed", "i4"),  # among the marked or the free
        ("toward", "i4"),  # scratch: the next step down a path
        ("marked", "?"),
        ("unswept", "?"),
    ],
    align=True,
)


@cache
def segment_type(dof: int) -> np.dtype:
    return np.dtype(
        [
            ("hold", "f8", (dof, dof)),  # information that keeps its first pose where it is
            ("root", "i4"),
            ("frame", "i4"),  # equal for segments whose relative place is known
            ("references", "i4"),  # the kinds of absolute reference that it is aligned with
        ],
        align=True,
    )


@cache
def workspace_type(dof: int, width: int) -> np.dtype:
    return np.dtype(
        [
            ("poses", "i8"),
            ("edges", "i8"),
            ("segments", "i8"),
            ("cliques", "i8"),
            ("factored", "i8"),  # poses from here on, the tail, are only dead-reckoned
            ("fronts_used", "i8"),
            ("members_used", "i8"),
            ("version", "i8"),  # counts factorisations
            ("clock", "i8"),  # the source of stamps
            ("since_sweep", "i8"),
            ("eliminated", "i8"),  # poses eliminated so far, over all factorisations
            ("work", "f8"),  # of all factorisations and queries, in eliminations of a chain's pose
            ("first_marked", "i8"),
            ("first_waiting", "i8"),
            ("first_unswept", "i8"),
            # These two tell an index of the poses what has changed since it last looked.
            ("first_shifted", "i8"),
            ("changed_from", "i8"),  # from this pose on, any point or noise may have
            ("first_free", "i4", SIZE_CLASSES),
            ("first_visited", "i8"),
            ("seed_count", "i8"),
            ("seeds", "i4", 8),  # the cliques where a marginal's paths have got to
            ("widest", "f8"),  # members in the largest recent front, fading
            ("revisited", "i8"),  # the older end of the latest closure
            ("run_length", "i8"),  # closures in a row whose older ends were neighbours
            ("unit", "f8"),  # metres: the length against which a move counts as small
            ("damping", "f8"),
            ("dissects", "?"),  # is the ordering a nested dissection, even if that costs more?
            ("twist", "f8", dof),  # scratch, as are the next three
            ("source", "f8", width),
            ("target", "f8", width),
            ("rows", "f8", (dof, dof)),  # a functional's coefficients on one pose
            ("product", "f8", (dof, dof)),  # where a marginal is summed
            ("error", "f8", dof),  # the whitened error of the edge that was last probed
            ("blas_letters", "u1", 2),
            ("blas_sizes", "i4", 3),
            ("blas_factors", "f8", 3),
        ],
        align=True,
    )


@structref.register
class StateType(types.StructRef):
    pass


class State(structref.StructRefProxy):
    """All the tables behind one pointer, which keeps calls cheap and lets the pools grow."""

    poses: np.ndarray
    edges: np.ndarray
    segments: np.ndarray
    workspace: np.ndarray
    cliques: np.ndarray
    members: np.ndarray
    fronts: np.ndarray
    sequence: np.ndarray  # the cliques of the latest factorisation, children first
    work: np.ndarray  # scratch, `dof` times as long as the widest front


structref.define_proxy(State, StateType, list(State.__annotations__))


@entry
def new_state(
    poses: Any, edges: Any, segments: Any, workspace: Any, cliques: Any, fronts: Any
) -> Any:
    members, sequence, work = np.empty(64, np.int32), np.empty(0, np.int32), np.empty(64)
    tables = poses, edges, segments, workspace, cliques, members, fronts, sequence, work
    return State(*tables)  # type: ignore[call-arg]


@entry
def attach(state: State, poses: np.ndarray, edges: np.ndarray, segments: np.ndarray) -> None:
    """Point the state at tables that Python has enlarged."""
    state.poses = poses
    state.edges = edges
    state.segments = segments
