"""What is recorded about each edge and pose beyond the solver's tables, and about the graph."""

from __future__ import annotations

from enum import IntEnum, auto
from functools import cache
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
UNTESTED = 4  # added, and not yet judged
DORMANT = 5  # left out of the skeleton, while that is searched
ODOMETRY, CLOSURE, PRIOR, GNSS, GRAVITY = (int(kind) for kind in Kind)
EVIDENCE, CHI_SQUARE, NO_GATE = range(len(GATES))

# A noise family is a kind of edge, or ODOMETRY or CLOSURE plus one of these.
UNSTATED, STATIONARY = len(Kind), len(Kind) + 2
FAMILIES = STATIONARY + 2

LOCATED, LEVELLED = 1, 2  # bits of a segment's `references`
ALONE, BESIDE_ACCEPTED, BESIDE_EXCLUDED = range(3)  # what an edge's nearest neighbour is
NEIGHBOURS = 3
ROBOTS = 256


class Reason(IntEnum):
    """Why an edge has its status. `reasons.py` words them."""

    ODOMETRY = 0
    REPAIRED = auto()
    SLIPPED = auto()
    SHARES_SLIP = auto()
    TAKEN = auto()
    FITS = auto()
    WITHIN_GATE = auto()
    SUPPORTED = auto()
    JOINED = auto()
    ONLY_LINK = auto()
    CONFIRMED = auto()
    COPY = auto()
    EXACT = auto()
    ALIGNED = auto()
    TRUSTED = auto()
    NOT_JUDGED = auto()
    UNPLACED = auto()
    UNALIGNED = auto()
    MISFIT = auto()
    OUTSIDE_GATE = auto()
    REVOKED = auto()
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
    STRAINED = auto()
    VAGUE = auto()
    SUMMARY = auto()  # no input, but what retired poses knew


@cache
def verdict_type(dof: int, width: int) -> np.dtype:
    return np.dtype(
        [
            ("stated", "f8", width),  # the measurement, before any learned bias
            ("scale", "f8", 2),  # its translation and rotation sigmas over the stated ones
            ("novelty", "f4"),  # the share of a reference's error that the one before it lacks
            ("inflation", "f8"),  # of its sigmas in the full graph, where that share is small
            ("widths", "f4", dof),  # one over the density of its error on each axis, if false
            ("measured", "?", dof),  # the axes that it says something about
            # The findings of its latest test against the map without it.
            ("miss", "f4", 2),  # metres and radians
            ("expected", "f4", 2),  # the RMS miss of a true edge
            ("chi2", "f4"),  # of the innovation
            ("log_odds", "f4"),  # that it is true
            ("neighbours", "i4", NEIGHBOURS),  # earlier edges near both its ends, nearest first
            # What the last review made of it, whatever its verdict.
            ("cluster", "i4"),  # the first edge of its cluster, as of the last review
            ("representative", "i4"),  # the edge of the skeleton that stood for it then
            ("cluster_size", "i4"),
            ("cluster_length", "f4"),  # in ranges of the front-end
            ("parent", "i4"),  # the edge of the skeleton whose offset it shares, if both are false
            ("agreement", "f4"),  # what it then adds to the score
            ("other", "i4"),  # an edge that its reason mentions
            ("earlier", "i4"),  # the previous edge whose later pose is the same
            ("queue", "i4"),  # row k of this column is the k-th edge to be judged
            ("kind", "u1"),
            ("family", "u1"),
            ("rank", "u1"),  # the number of measured axes
            ("status", "u1"),
            ("told", "u1"),  # the status in its last event
            ("reason", "u1"),
            ("exact", "?"),  # did it match the map to rounding, so that it shows no noise?
            ("copy", "?"),  # is it the product of a few steps of odometry?
            ("confirmed", "?"),  # or do those steps at least agree with it?
            ("fixed", "?"),  # is its verdict beyond review?
            ("pinned", "?"),  # does a trial hold it at full weight?
        ],
        align=True,
    )


@cache
def track_type(width: int) -> np.dtype:
    """Sums run along the odometry, from the start of the pose's segment."""
    return np.dtype(
        [
            ("reckoned", "f8", width),  # the pose by odometry alone
            ("travel", "f8"),  # metres
            ("advance", "f8"),  # the same, with edges that point back in time counted negative
            ("turned", "f8"),  # radians, whichever way
            ("depth", "i4"),  # edges
            ("latest_edge", "i4"),
            ("family", "u1"),  # of the odometry that created it
            ("robot", "u1"),
        ],
        align=True,
    )


@cache
def model_type(dof: int) -> np.dtype:
    """The settings, and what has been learned."""
    return np.dtype(
        [
            ("gate", "i8"),
            ("kernel", "i8"),
            ("kernel_limits", "f8", 7),  # the kernel's squared scale, by rank
            ("gate_limits", "f8", 7),  # the chi-square quantile, by rank
            ("accepts_all", "?"),  # for good, so that no edge needs its neighbours
            ("false_widths", "f8", 6),  # see `Priors`
            ("slight_miss", "f8", 2),  # the sigmas of a poor closure, in steps and radians
            ("factors", "f8", (FAMILIES, 2)),  # on translation and rotation sigmas
            ("biases", "f8", (ROBOTS, dof)),  # the odometry's error for each metre
            ("log_odds", "f8", (len(Kind), 3)),  # that an edge is true, by its nearest neighbour
        ],
        align=True,
    )


@cache
def totals_type(dof: int) -> np.dtype:
    """Running sums and counters."""
    return np.dtype(
        [
            ("axes", "?", dof),  # height, roll and pitch count once an edge has left the plane
            ("statuses", "i8", (len(Kind), DORMANT + 1)),
            ("members", "i8", FAMILIES),
            ("samples", "i8"),  # closures behind the learned noise
            ("moves", "i8"),  # steps of odometry that were not stationary
            ("variances", "f8", (FAMILIES, dof)),  # typical of each family, as stated
            ("travel", "f8"),  # metres in all, which weigh the next two sums
            ("first_sigma", "f8"),  # the translation sigma that the first step stated
            ("mean_step", "f8"),
            ("moment", "f8", 3),  # of each new pose's offset from the start of its segment
            ("second_moment", "f8", (3, 3)),
            ("up", "f8", 3),  # the same for the body's up direction
            ("last_step", "f8", 3),  # the translation of the latest step of odometry
            ("scatter", "f8"),  # the sum of its squared changes from one step to the next
            ("blank_sigmas", "f8", dof),  # of the latest step, on the axes that it did not measure
            ("spread", "f8"),  # the RMS distance between two places on the route
            ("queued", "i8"),
            ("judged", "i8"),
            ("retired", "i8"),  # poses that have left the tables
            ("folded", "i8"),  # and judged edges, less the summaries of them
            ("updates", "i8"),
            ("exclusions", "i8"),  # since the last review
            ("review_clock", "i8"),  # the `gate.clock` from which exclusions call for one
            ("review_judged", "i8"),  # the number ever judged at which one is due anyway
            ("first_changed", "i8"),  # no earlier row has an event to tell
            ("defers", "?"),  # may a solve wait, for as long as closures only carry on a cluster?
            ("dirty", "?"),  # has anything changed since the last solve?
        ],
        align=True,
    )


@cache
def scratch_type(dof: int, width: int) -> np.dtype:
    return np.dtype(
        [
            ("measurement", "f8", width),  # these three are the edge being added
            ("information", "f8", (dof, dof)),
            ("arm", "f8", 3),
            ("factor", "f8", (dof, dof)),
            ("vector", "f8", dof),
        ],
        align=True,
    )


def for_numba(table: np.ndarray) -> np.ndarray:
    """A view with bytes in place of a record's arrays of booleans, which numba cannot type."""
    return table.view(_with_bytes(table.dtype))


@cache
def _with_bytes(record: np.dtype) -> np.dtype:
    types_ = [(name, record[name]) for name in record.names or ()]
    fields = [
        (name, "u1", t.shape) if t.shape and t.base.kind == "b" else (name, t) for name, t in types_
    ]
    return np.dtype(fields, align=True)


@structref.register
class TablesType(types.StructRef):
    pass


class Tables(structref.StructRefProxy):
    """The solver's state and these tables behind one pointer."""

    state: State
    verdicts: np.ndarray
    tracks: np.ndarray
    model: np.ndarray
    totals: np.ndarray
    scratch: np.ndarray


structref.define_proxy(Tables, TablesType, list(Tables.__annotations__))


@entry
def new_tables(
    state: State, verdicts: Any, tracks: Any, model: Any, totals: Any, scratch: Any
) -> Tables:
    return Tables(state, verdicts, tracks, model, totals, scratch)  # type: ignore[call-arg]
