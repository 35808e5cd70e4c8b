"""Reasons to think that the map is wrong. Looking for them changes nothing.

Apart from the rivals, which only the default gate's trials find, they need no more than the map.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.result import Doubt
from robust_backend.robust import doubt_wording as wording
from robust_backend.robust import frames, labels, noise
from robust_backend.robust.candidates import own_promise
from robust_backend.robust.rivals import CLOSE_CALL, DIFFERENT, Rival
from robust_backend.robust.skeleton import measure_runs
from robust_backend.robust.store.neighbours import NEARBY
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import (
    ACCEPTED,
    CLOSURE,
    GRAVITY,
    NO_GATE,
    ODOMETRY,
    PENDING,
    Reason,
)
from robust_backend.solver.tables import WORLD

MATERIAL = 2 * DIFFERENT  # of the route's spread: no doubt is raised about less
BEYOND_BELIEF = 7.0  # sigmas, of a poor sensor or the edges' own, whichever are larger
STRETCHES = 4 ** np.arange(5)  # steps of odometry, over which errors are added up
CONVINCING = 20.0  # nats of promise, which few false runs reach
OPPOSED = 0.25  # believed edges on a refused run's stretches, for each of its own
MOST = 3  # doubts of one kind
LONE_LINKS = 32  # that are checked for being the only one


def find(store: Store, ids: Sequence[int], rivals: Sequence[Rival]) -> tuple[Doubt, ...]:
    """`ids` are by the solver's row. Its deltas must be current."""
    if not len(store.solver.segments):
        return ()
    found = _Map(store, ids)
    kinds = [found.unplaced()]
    if store.totals["judged"]:
        kinds += [found.bent(), found.contradicted(), found.refused(), found.rivalled(rivals)]
        kinds += [found.weak_joins(), found.lone_closures()]
    return tuple(doubt for kind in kinds for _, doubt in zip(range(MOST), kind))


class _Map:
    """How the map fits each edge, and each kind of doubt, the gravest first."""

    def __init__(self, store: Store, ids: Sequence[int]) -> None:
        self.store, self.ids, self.verdicts = store, ids, store.verdicts
        edges = store.solver.edges
        self.early = np.minimum(edges["source"], edges["target"])
        self.late = np.maximum(edges["source"], edges["target"])
        self.kinds, self.segments = self.verdicts["kind"], store.solver.poses["segment"]
        self.weights = edges["weight"] * (self.verdicts["status"] == ACCEPTED)
        self.material = MATERIAL * float(store.totals["spread"])
        self.anywhere = float(store.totals["spread"]), np.pi
        self.poor = noise.poor_sigmas(store)

    @cached_property
    def errors(self) -> np.ndarray:
        errors = self.store.solver.residuals(np.arange(len(self.kinds)))
        return np.where(self.verdicts["measured"], errors, 0.0)

    @cached_property
    def misses(self) -> np.ndarray:
        """Metres and radians."""
        return self._lengths(self.errors)

    @cached_property
    def slight(self) -> np.ndarray:
        return (self.misses[:, 0] < self.poor[CLOSURE, 0]) & (
            self.misses[:, 1] < self.poor[CLOSURE, 1]
        )

    @cached_property
    def followed(self) -> np.ndarray:
        """The rows of the closures, fixes and priors that the map follows or agrees with."""
        follows = (self.weights >= 0.5) | (self.weights > 0) & self.slight
        return np.flatnonzero(follows & (self.kinds != ODOMETRY) & (self.kinds != GRAVITY))

    @cached_property
    def believed(self) -> np.ndarray:
        """Those of them that reach further than a few steps."""
        early, late = self.early[self.followed], self.late[self.followed]
        return self.followed[
            (late - early > NEARBY) | (self.segments[early] != self.segments[late])
        ]

    def _lengths(self, twists: np.ndarray) -> np.ndarray:
        return np.sqrt(twists**2 @ (self.store.parts[:, None] == [0, 1]))

    def _sigmas(self, rows: np.ndarray, family: int) -> np.ndarray:
        """The largest that can be believed of each edge, by part."""
        diagonal = np.diagonal(self.store.solver.edges["whitener"], axis1=1, axis2=2)[rows]
        own = self._lengths(1 / np.where(self.verdicts["measured"][rows], diagonal, np.inf))
        return np.maximum(own, self.poor[family])

    def _doubt(
        self, template: str, poses: Iterable[Any], miss: Any, robots: Iterable[int]
    ) -> Doubt:
        ids = tuple(int(self.ids[pose]) for pose in poses)
        return Doubt(template, ids, float(miss[0]), float(miss[1]), tuple(map(int, robots)))

    def _ends(self, row: int) -> list[int]:
        edge = self.store.solver.edges[row]
        return [int(edge[end]) for end in frames.ENDS if edge[end] != WORLD]

    def _still_off(self, first: int, last: int) -> list[int]:
        """The robot of these poses, unless it has since been tied to what came before them."""
        robot, rows = self.store.tracks["robot"][last], self.believed
        rows = rows[(self.early[rows] < first) & (self.late[rows] > last)]
        return [] if (self.store.robots(rows) == robot).any() else [robot]

    def _newest(self, poses: int) -> tuple[np.ndarray, np.ndarray]:
        """The robots, and the newest pose of each among so many."""
        robots, back = np.unique(self.store.tracks["robot"][poses - 1 : 0 : -1], return_index=True)
        return robots, poses - 1 - back

    def _robots_on(self, segments: np.ndarray) -> np.ndarray:
        robots, newest = self._newest(len(self.segments))
        return robots[segments[self.segments[newest]]]

    def unplaced(self) -> Iterator[Doubt]:
        placed = frames.placed(self.store)
        if not placed.all():
            poses = 1 + np.flatnonzero(~placed[self.segments[1:]])
            adrift = self._robots_on(~placed)
            yield self._doubt(wording.unplaced(len(poses)), poses[:1], self.anywhere, adrift)

    def bent(self) -> Iterator[Doubt]:
        """The stretch of odometry that the map departs from most. A slip has larger sigmas."""
        rows = np.flatnonzero((self.kinds == ODOMETRY) & (self.weights >= 0.5))
        rows = rows[np.lexsort((self.late[rows], self.segments[self.late[rows]]))]
        forward = np.where(self.store.solver.edges["target"][rows] == self.late[rows], 1, -1)
        sums, variances = (
            np.cumsum(np.pad(each, ((1, 0), (0, 0))), axis=0)
            for each in (self.errors[rows] * forward[:, None], self._sigmas(rows, ODOMETRY) ** 2)
        )
        worst, found = BEYOND_BELIEF, None
        for steps in STRETCHES[len(rows) >= STRETCHES]:
            misses = self._lengths(sums[steps:] - sums[:-steps])
            ratios = misses / np.sqrt(variances[steps:] - variances[:-steps] + 1e-300)
            start = int(np.argmax(ratios)) // 2
            if ratios[start].max() > worst:
                worst, found = ratios[start].max(), (rows[start : start + steps], misses[start])
        if found is not None:
            stretch, miss = found
            first, last = self.early[stretch[0]], self.late[stretch[-1]]
            rows = self.followed
            rows = rows[(self.early[rows] <= last) & (self.late[rows] >= first)]
            suspects = rows[np.argsort(-self._strains(rows))[:1]]
            template = wording.bent(miss, self.kinds[suspects[0]] if len(suspects) else None)
            poses = [first, last, *(pose for row in suspects for pose in self._ends(row))]
            yield self._doubt(template, poses, miss, np.unique(self.store.tracks["robot"][1:]))

    def _strains(self, rows: np.ndarray) -> np.ndarray:
        """How hard each edge pulls."""
        whitened = np.einsum(
            "kij,kj->ki", self.store.solver.edges["whitener"][rows], self.errors[rows]
        )
        return self.weights[rows] * np.linalg.norm(whitened, axis=1)

    def contradicted(self) -> Iterator[Doubt]:
        """The edge at full weight that the map misses most."""
        rows = np.flatnonzero((self.weights >= 0.5) & (self.kinds != ODOMETRY) & ~self.slight)
        rows = rows[self.kinds[rows] != GRAVITY]
        ratios = (self.misses[rows] / self._sigmas(rows, CLOSURE)).max(1)
        if count := int((ratios > BEYOND_BELIEF).sum()):
            row = rows[np.argmax(ratios)]
            template = wording.contradicted(self.kinds[row], self.misses[row], count - 1)
            robots = self._still_off(self.late[row], self.late[row])
            yield self._doubt(template, self._ends(row), self.misses[row], robots)

    def refused(self) -> Iterator[Doubt]:
        """Long runs that the map does not follow, where few believed edges speak against them."""
        store, rows = self.store, self.store.reviewable()
        rows = rows[(self.weights[rows] < 0.5) & (self.misses[rows, 0] > self.material)]
        rows = rows[~self.slight[rows] & (self.verdicts["status"][rows] != PENDING)]
        if len(rows) < labels.SHORTEST_RUN:
            return
        links, sizes, lengths = measure_runs(store, rows)
        places = np.unique(links["leader"][sizes >= labels.SHORTEST_RUN])
        nearness = labels.coincidence(store, rows[places], self.errors[rows[places]])
        promise = own_promise(sizes[places], lengths[places], nearness)
        held = np.sort(np.r_[self.early[self.believed], self.late[self.believed]])
        for place in places[np.argsort(-promise)][: (promise > CONVINCING).sum()]:
            run = rows[links["leader"] == place]
            spans = [(end.min(), end.max()) for end in (self.late[run], self.early[run]) if end[0]]
            against = min(np.ptp(np.searchsorted(held, [low, high + 1])) for low, high in spans)
            if against < OPPOSED * len(run):
                row = run[len(run) // 2]
                template = wording.refused(self.kinds[row], len(run), self.misses[row])
                poses, robots = [*spans[0], *self._ends(row)], self._still_off(*spans[0])
                yield self._doubt(template, poses, self.misses[run].max(0), robots)

    def rivalled(self, rivals: Sequence[Rival]) -> Iterator[Doubt]:
        """The nearest in score of the other maps that the search has found."""
        rivals = [each for each in rivals if each.distance > self.material]
        rivals = [each for each in rivals if each.stands(self.store)]
        if not rivals:
            return
        rival = min(rivals, key=lambda each: each.gap)
        ours, theirs, rows = rival.winner.poses, rival.loser.poses, rival.disputed
        shifts = self._lengths(arrays.log(arrays.between(ours, theirs)))
        robots, newest = self._newest(len(ours))
        moved = robots[shifts[newest, 0] > self.material]
        if len(rows):
            row = rows[np.argmax(self._gaps(rows, ours, theirs))]
            kind, poses = self.kinds[row], self._ends(row)
            template = wording.rival(rival, kind, bool(row in rival.winner.accepted))
        else:
            template, poses = wording.other_drift(rival), [int(np.argmax(shifts[:, 0]))]
        yield self._doubt(template, poses, shifts.max(0), moved)

    def _gaps(self, rows: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """By how far two maps disagree on what each edge measures."""
        early, late = self.early[rows], self.late[rows]
        views = [arrays.between(poses[early], poses[late]) for poses in (ours, theirs)]
        return self._lengths(arrays.log(arrays.between(*views)))[:, 0]

    def _parts(self, ends: np.ndarray) -> np.ndarray:
        """For each segment and then the world: its component, under links between these pairs."""
        from scipy.sparse import coo_matrix
        from scipy.sparse.csgraph import connected_components

        count = len(self.store.solver.segments) + 1
        links = coo_matrix((np.ones(ends.shape[1]), ends), (count, count))
        return connected_components(links, directed=False)[1]

    def weak_joins(self) -> Iterator[Doubt]:
        """Parts that hang on one closure, or only on closures that the map does not follow."""
        count, home = len(self.store.solver.segments), self.store.home
        if count == 1:
            return
        rows = np.r_[self.believed, np.flatnonzero(self.kinds == ODOMETRY)]
        ends = np.sort(self.segments[[self.early[rows], self.late[rows]]] % (count + 1), axis=0)
        rows, ends = rows[ends[0] != ends[1]], ends[:, ends[0] != ends[1]]
        ends, first, links = np.unique(ends, return_index=True, return_counts=True, axis=1)
        rows, sizes = rows[first], np.bincount(self.segments[1:], minlength=count + 1)
        parts = self._parts(ends)
        loose = ~np.isin(parts[:-1], parts[[home, -1]]) & frames.placed(self.store)
        if loose.any():
            poses, robots = 1 + np.flatnonzero(loose[self.segments[1:]]), self._robots_on(loose)
            yield self._doubt(wording.muted_joins(len(poses)), poses[:1], self.anywhere, robots)
        lone = (links == 1) & (self.kinds[rows] == CLOSURE)
        lone &= self.verdicts["reason"][rows] != Reason.TRUSTED
        for place in np.flatnonzero(lone)[:LONE_LINKS]:
            parts = self._parts(np.delete(ends, place, axis=1))
            sides = parts[ends[:, place]]
            size = int(np.bincount(parts, sizes)[sides].min())
            if sides[0] != sides[1] and size > 1:
                robots, template = self._robots_on(parts != parts[home]), wording.lone_join(size)
                yield self._doubt(template, self._ends(rows[place]), self.anywhere, robots)

    def lone_closures(self) -> Iterator[Doubt]:
        """Closures that moved the map far on poor odds, and that nothing has checked since."""
        if self.store.model["gate"] == NO_GATE:
            return
        rows, verdicts = self.believed, self.verdicts
        early, late = self.early[rows], self.late[rows]
        weak = (verdicts["reason"][rows] == Reason.FITS) | (
            verdicts["reason"][rows] == Reason.WITHIN_GATE
        )
        weak &= (verdicts["log_odds"][rows] < CLOSE_CALL) & (early != WORLD)
        weak &= verdicts["miss"][rows, 0] > 4 * self.material
        for row in rows[weak][::-1][:LONE_LINKS]:
            first, last = self.early[row], self.late[row]
            shared = np.minimum(late, last) - np.maximum(early, first)
            if (2 * shared > last - first).sum() == 1:
                miss, robots = verdicts["miss"][row], self._still_off(last, last)
                yield self._doubt(wording.lone_closure(miss), self._ends(row), miss, robots)
