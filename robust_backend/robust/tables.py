"""What is recorded about each edge and pose beyond the solver's tables, and the learned model."""

from __future__ import annotations

from enum import IntEnum, auto
from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref

from robust_backend.config import GATES
from robust_backend.graph import Kind
from robust_backend.result import Status
from robust_backend.solver.jit import entry
from robust_backend.solver.tables import State

ACCEPTED, PENDING, REJECTED, INVALID = (int(status) for status in Status)
UNHEARD = 4  # added, and not yet judged
ODOMETRY, CLOSURE, PRIOR, GNSS, GRAVITY = (int(kind) for kind in Kind)
EVIDENCE, CHI_SQUARE, NO_GATE = range(len(GATES))

LOCATED, LEVELLED = 1, 2  # bits of a segment's `references`

# What `gate.judge` asks of Python. From REVIEW on, they concern the row `bench.subject`.
DONE, SOLVE, LEARN, REFLECT, REVIEW, STRAIN, JOIN, PLACE = range(8)

BINS, UNIT_BIN = 38, 21  # bin k of a noise histogram is the variance factor exp(k - UNIT_BIN)
GRADE_LIMITS = (0.1, 0.3, 0.7, 1.2, 1.8, 2.5, 3.3, 4.2, 5.2, 6.3, 7.5, 9.0)  # of leverage
POOL = 64  # lessons that a noise model keeps, of each sort


class Reason(IntEnum):
    """Why an edge has its status. `reasons.py` words them."""

    ODOMETRY = 0
    REPAIRED = auto()
    SLIPPED = auto()
    TAKEN = auto()
    FITS = auto()
    WITHIN_GATE = auto()
    SUPPORTED = auto()
    UNCONTRADICTED = auto()
    JOINED = auto()
    ONLY_LINK = auto()
    ALIGNED = auto()
    TRUSTED = auto()
    NOT_JUDGED = auto()
    WEAK = auto()
    UNPLACED = auto()
    UNALIGNED = auto()
    MISFIT = auto()
    WILD = auto()
    BURST = auto()
    STRAY = auto()
    OUTSIDE_GATE = auto()
    CONTRADICTED = auto()
    OUTWEIGHED = auto()
    VETOED = auto()
    MUTED = auto()
    NOT_FINITE = auto()
    TOO_LARGE = auto()
    BAD_ROTATION = auto()
    ASYMMETRIC = auto()
    INDEFINITE = auto()
    UNKNOWN_POSE = auto()
    SAME_POSE = auto()
    REPEAT = auto()
    BROKE_SOLVER = auto()


def verdict_type(width: int) -> np.dtype:
    return np.dtype(
        [
            ("correction", "f8", width),  # the motion of its later end that would satisfy it
            ("stretch", "f8", 2),  # learned factors on its translation and rotation sigmas
            ("distance", "f4"),  # how far the rest of the map was from it, when last tested
            ("angle", "f4"),
            ("sigmas", "f4"),  # the same, over what drift and learned noise allow
            ("evidence", "f4"),  # log of its likelihood if true over that if false
            ("leverage", "f4"),  # mean log of its innovation's variances over its own
            ("entry_leverage", "f4"),  # the same, when it was accepted
            ("support", "f4"),  # log-odds that agreeing closures add
            ("reviewed", "f4"),  # the support that its run had at its last review
            ("square", "f4"),  # squared innovation per degree of freedom
            ("entry_square", "f4"),  # the same, when it was accepted
            ("refusal", "f4"),  # how surely it counts as false, from 0 to 1
            ("peak", "f4"),  # its evidence under the noise level that suits it best
            ("run", "i4"),  # the first of the closures that see the same two stretches of path
            ("run_size", "i4"),  # kept on that first one
            ("other", "i4"),  # an edge that its reason mentions
            ("earlier", "i4"),  # the previous edge whose later pose is the same
            ("place", "i4"),  # where it stands in the docket
            ("docket", "i4"),  # row k of this column is the k-th edge to be judged
            ("due", "i4"),  # the docket's size at which it is tested again
            ("epoch", "i4"),
            ("arrived", "i4"),  # in updates
            ("kind", "u1"),
            ("rank", "u1"),
            ("status", "u1"),
            ("told", "u1"),  # the status in its last event
            ("reason", "u1"),
            ("reversals", "u1"),
            ("unstated", "?"),
            ("in_burst", "?"),  # does this fix share a jump with the refused one before it?
            ("startled", "?"),  # did it come with a correction as large as a slip's?
            ("parked", "?"),
            ("taught", "?"),  # has the noise model had its lesson?
            ("settled", "?"),  # is it beyond review?
        ],
        align=True,
    )


def track_type(width: int) -> np.dtype:
    return np.dtype(
        [
            ("reckoned", "f8", width),  # the pose by odometry alone
            ("travel", "f8"),  # metres along the odometry from the segment's start
            ("depth", "i4"),  # the same in edges
            ("latest_edge", "i4"),
        ],
        align=True,
    )


# One for each kind of edge.
NOISE = np.dtype(
    [
        ("lessons", "f8", (2, POOL, 4)),  # near and far: square, grade, peak and rank
        ("taught", "i8", 2),  # lessons offered to each pool
        ("novelty", "f8"),  # at 1, the lessons have changed enough to be fitted again
        ("density", "f8", (len(GRADE_LIMITS) + 1, BINS)),  # the chance of each variance factor
        ("scale", "f8"),  # the one variance factor that is reported
        ("announced", "f8"),  # `scale` when verdicts were last reopened
        ("samples", "i8"),  # lessons that are believed
        ("statuses", "i8", 5),
        ("refused", "f8"),  # the sum of the verdicts' `refusal`
        ("far_accepts", "i8"),  # accepted edges that moved the map far
        ("followers", "i8", 2),  # closures that came as part of a run: accepted, and not
        ("streak", "i8"),  # refusals in a row
        ("jump", "f8", 3),  # the latest fix's miss if it is part of a burst, else zero
    ],
    align=True,
)


def bench_type(dof: int, width: int) -> np.dtype:
    return np.dtype(
        [
            ("gate", "i8"),
            ("kernel", "i8"),
            ("kernel_limits", "f8", 7),  # the kernel's squared scale, by rank
            ("gate_limits", "f8", 7),
            ("learn", "?"),
            ("robust_odometry", "?"),
            ("final", "?"),  # is this the closing review, in which nothing waits?
            ("unstated", "?"),  # has any edge come without usable information?
            ("dirty", "?"),  # has a verdict changed since the last solve?
            ("stretch", "f8", (2, 2, 2)),  # for new edges, by kind and by `unstated`
            ("travel", "f8"),  # metres in all, which weigh the next two sums
            ("moment", "f8", 3),  # of each new pose's offset from the start of its segment
            ("second_moment", "f8"),
            ("spread", "f8"),  # the RMS distance between two places on the route
            ("turning", "f8", 3),  # the odometry's squared turns about each axis
            ("docket_size", "i8"),
            ("heard", "i8"),
            ("updates", "i8"),
            ("reflect_at", "i8"),  # the update at which open cases are next taken up
            ("poses_seen", "i8"),
            ("subject", "i8"),
            ("epoch", "i8"),  # rises when old verdicts may have lost their grounds
            ("credit", "i8"),  # visits that the audit may make
            ("debt", "i8"),  # cliques of work by which visits to old edges overspent
            ("recent_cursor", "i8"),
            ("global_cursor", "i8"),
            ("odometry_cursor", "i8"),
            ("first_changed", "i8"),  # no earlier row has an event to tell
            ("watch", "i8"),  # new runs after which the map is searched for strain
            ("place_at", "i8"),  # the number of references at which they are aligned again
            ("references", "i8"),
            ("measurement", "f8", width),  # the edge being added
            ("information", "f8", (dof, dof)),
            ("arm", "f8", 3),
            ("left_out", "f8", dof),  # scratch for `evidence.assess`
            ("post_fit", "f8", dof),
            ("factor", "f8", (dof, dof)),
            ("pivots", "f8", dof),
            ("strain", "f8"),  # the chi-square that the edge last assessed would keep if accepted
        ],
        align=True,
    )


@structref.register
class CourtType(types.StructRef):
    pass


class Court(structref.StructRefProxy):
    """The solver's state and these tables behind one pointer."""

    state: State
    verdicts: np.ndarray
    tracks: np.ndarray
    noise: np.ndarray
    bench: np.ndarray


structref.define_proxy(Court, CourtType, list(Court.__annotations__))


@entry
def new_court(state: State, verdicts: Any, tracks: Any, noise: Any, bench: Any) -> Court:
    return Court(state, verdicts, tracks, noise, bench)  # type: ignore[call-arg]
