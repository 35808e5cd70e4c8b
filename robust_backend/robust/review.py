"""Which trials are made, and when.

A routine review comes each time the number of edges has doubled, or grown fourfold if the map is
established or undisputed. So all of them together cost at most twice the last. Between those,
trials are made as far as the work that the updates have earned allows. Work is counted in poses
eliminated and not in seconds, so a cluster can be repeated.

Where nobody reads the map before the end, most trials are left to the closing review.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from robust_backend.robust import (
    bias,
    frames,
    gate,
    labels,
    methods,
    noise_floor,
    refinement,
    trials,
)
from robust_backend.robust.candidates import Candidate, are_ruled_out, candidates, may_end_clusters
from robust_backend.robust.dispute import ESTABLISHED, has_misfits, is_disputed, is_uncontested
from robust_backend.robust.rivals import CLOSE_CALL, Outcome, Rivals
from robust_backend.robust.search import Search
from robust_backend.robust.skeleton import Skeleton, excluded_clusters
from robust_backend.robust.store.store import Parameters, Store
from robust_backend.robust.store.tables import CLOSURE, EVIDENCE, REJECTED

WORK_PER_UPDATE = 1000  # for each tick of `gate.clock`
WORK_PER_LOOK = 250  # of that, which may be spent on looking for excluded clusters
SAVED_WORK = 1_000_000  # the most that unused updates add up to
CLOSING_WORK = 500_000, 150  # so much, and so much for each pose
SECOND_SEARCH = 3_000_000  # the closing search is repeated only if it took less
OPEN_TO_REVIEW = 1000  # lone excluded closures, or as many as there are poses
LINKING = 8  # passes over the edges that it costs to find their clusters and repeats
GROWTH = 2  # of the number of edges, from one routine review to the next
PROMISING = 2.0, 0.5  # nats that are worth a trial while work is plentiful, and more per cluster
PRESSING = 12.0  # and that are worth the last of it
AGAIN = 0.012  # the growth at which whole maps are tried again, for each nat of the margin
HANDICAP = 1.5  # nats off a candidate's promise, for each of its sort that has failed by far
ENOUGH_SAMPLES = 500  # closures behind the learned noise, which more would hardly change
NEVER = 2**62


class Reviewer:
    """Looks for a better explanation than the one that the gate has built up."""

    def __init__(self, store: Store, live: bool) -> None:
        self._live = live  # is the map read before the closing review?
        self.store, self.search, self.skeleton = store, Search(store), Skeleton(store)
        self._spent: float = -SAVED_WORK
        self._thorough = False  # is work plentiful, and the map disputed?
        self._tried: dict[int, tuple[float, int]] = {}  # by cluster: its promise then, and when
        self._failures = np.zeros(2, int)  # in a row, of lone edges and of clusters
        self._established = False  # has a map with that many stood up to the last restart?
        self.rivals = Rivals()
        self._restarted = self._refined = 0  # the edges that had been judged by then
        self._routine = 4  # and that call for the next routine review
        self._requested = False  # is one wanted sooner?
        store.set_counters(review_judged=self._routine, review_clock=0)
        store.set_log_odds(labels.rates(store))

    @property
    def _judged(self) -> int:
        return self.store.ever_judged

    @property
    def _uncontested(self) -> bool:
        return is_uncontested(self.store, *self.skeleton.votes)

    def successor(self, store: Store) -> Reviewer:
        """For a store that carries on from this one's, with other rows."""
        new = copy(self)
        new.store, new.search, new.skeleton = store, self.search.successor(store), Skeleton(store)
        new._tried, new.rivals = {}, Rivals()
        if learned := self.skeleton.parameters:
            new.skeleton.parameters = replace(learned, slips=store.slips)
        return new

    def reopen(self) -> None:
        """Have the next update make a routine review, and every trial anew."""
        self._tried.clear()
        self._routine, self._requested = 0, True
        self.store.set_counters(review_judged=0)

    def request(self) -> None:
        """The same, but only once the updates have earned the work, or at the close."""
        self._tried.clear()
        self.search.refuted.clear()
        self._requested = True
        self.store.set_counters(exclusions=1)

    def join(self) -> None:
        self._search_skeleton(partial(trials.join, self.search))

    def review(self) -> None:
        store, judged = self.store, self._judged
        frames.regroup(store)
        if store.model["gate"] != EVIDENCE:
            methods.reweight(store, 1e-3, 5)
            store.set_counters(review_judged=judged + judged // 8 + 1, review_clock=NEVER)
        elif self._live:
            self._review_live()
        else:
            self._review_for_gate()

    def _review_for_gate(self) -> None:
        """Fit the noise and rates that the gate needs. Search only while the map is weak."""
        store, disputed = self.store, self._begin_afresh()
        noise_floor.lower(store)
        accepted, excluded = (len(store.open_rows(accepted=each)) for each in (True, False))
        if disputed and accepted <= max(ESTABLISHED, excluded):
            self._search_skeleton(self._try_all)
        self._refine_routinely(disputed)
        store.set_log_odds(labels.rates(store))
        store.set_counters(
            exclusions=0,
            review_clock=NEVER,
            review_judged=self._judged * GROWTH**2 + 1,
            defers=not disputed and accepted > ESTABLISHED,
        )

    def _review_live(self) -> None:
        """Try the most promising excluded cluster. Routinely, also try whole maps and the noise."""
        store, search, totals = self.store, self.search, self.store.totals
        began, judged, clock = search.work, self._judged, gate.clock(totals, len(store.tracks))
        earned = clock * WORK_PER_UPDATE
        self._spent = max(self._spent, earned - SAVED_WORK)
        scheduled, solvent = judged >= self._routine, earned > self._spent
        routine, disputed = scheduled or (self._requested and solvent), is_disputed(self.store)
        self._thorough = disputed and earned - self._spent > SAVED_WORK / 2
        if routine or solvent:
            self._settle()
        if routine:
            self._failures //= 2
            self.rivals.close.clear()
            noise_floor.lower(store)
        if again := disputed and (routine or (solvent and judged >= totals["review_judged"])):
            if self.rivals.margin < CLOSE_CALL:
                self._tried.clear()
            self.rivals = Rivals()
        due, changed = self._due_now(disputed) if solvent else [], False
        wait = 1 + (search.work - began + len(store.tracks)) // WORK_PER_LOOK
        if due or again:
            changed = self._search_skeleton(partial(self._try_next, again))
            self._mark_tried(due[:1])
        if scheduled:
            often = disputed and not (self._established or self._uncontested)
            self._routine = judged * (GROWTH if often else GROWTH**2) + 1
        if routine:
            self._refine_routinely(disputed)
        if routine or due:
            store.set_log_odds(labels.rates(store))
        if not scheduled:
            self._spent += search.work - began
        growth = 1 + AGAIN * np.clip(self.rivals.margin, CLOSE_CALL, 50)
        soon = max(self._restarted, judged * (not solvent)) * growth
        retries = disputed and not self._uncontested
        store.set_counters(
            exclusions=len(due) > 1 or changed or not solvent,
            review_clock=clock + wait,
            review_judged=min(self._routine, max(soon, judged) + 1 if retries else np.inf),
        )

    def close(self) -> None:
        """The closing review, which has a budget of its own."""
        if self.store.model["gate"] != EVIDENCE or not self._judged:
            return
        disputed = self._begin_afresh()
        # A second search finds the clusters under the noise that the first has learned.
        limit = self.search.work + SECOND_SEARCH
        changed = (disputed or self._due_now(disputed)) and self._search_skeleton(self._try_all)
        if changed and self.search.work < limit:
            self._search_skeleton(self._try_all)
        stale = self._requested or self._judged > GROWTH * self._refined
        if disputed or stale or refinement.wrapped(self.store):
            self._refine()

    def _begin_afresh(self) -> bool:
        """Have every trial made anew. Returns whether the map is in dispute."""
        self._tried.clear()
        self.rivals.close.clear()
        self._failures //= 2
        self._settle()
        self._thorough = is_disputed(self.store)
        return self._thorough

    def _settle(self) -> None:
        """Where false closures are very many, only the latest lone ones stay open to review."""
        store, verdicts = self.store, self.store.verdicts
        most = max(OPEN_TO_REVIEW, len(store.tracks))
        if store.totals["statuses"][CLOSURE, REJECTED] - store.settled.sum() < 1.5 * most:
            return
        rows = excluded_clusters(store)
        rows = rows[(verdicts["kind"][rows] == CLOSURE) & (verdicts["status"][rows] == REJECTED)]
        lone = verdicts["cluster_size"][rows] < labels.SHORTEST_CLUSTER
        rows = rows[lone & ~noise_floor.miss_slightly(store, rows)][:-most]
        store.settle(rows, labels.contexts(store, rows))
        self.search.count_passes(LINKING // 4)

    def _search_skeleton(self, action: Callable[[], None]) -> bool:
        """Returns whether the explanation changed. If so, the full graph has followed."""
        search, skeleton = self.search, self.skeleton
        if not len(self.store.reviewable()):
            return False
        search.count_passes(LINKING)
        search.allow_work()
        with skeleton.entered():
            search.evaluate()
            action()
        if skeleton.changed and skeleton.parameters and self.store.model["gate"] == EVIDENCE:
            search.allow_work()
            refinement.follow(search, skeleton.parameters.factors)
        return skeleton.changed

    def _refine_routinely(self, disputed: bool) -> None:
        """Not if the noise is well known, and excludes no more edges than `confidence` allows."""
        store, totals = self.store, self.store.totals
        allowed = (1 - store.config.confidence) * totals["judged"]
        known = totals["samples"] >= ENOUGH_SAMPLES
        known &= totals["statuses"][:, REJECTED].sum() <= allowed
        if disputed or self._requested or not known:
            self._refine()

    def _refine(self) -> None:
        self.search.allow_work()
        self.search.evaluate()
        if self.skeleton.parameters:
            refinement.try_factors(self.search, self.skeleton.parameters.factors)
        refinement.refine(self.search)
        self._refined, self._requested = self._judged, False

    def _due_now(self, disputed: bool) -> list[Candidate]:
        """Outside the skeleton. Where nearly all edges fit, a slight miss changes nothing."""
        store = self.store
        rows = store.open_rows(accepted=False)
        slight = noise_floor.miss_slightly(store, rows)
        if not (len(rows) if disputed else not slight.all()):
            return []
        if are_ruled_out(store, rows, ~may_end_clusters(store, rows)).all():
            return []
        self.search.count_passes(LINKING // 4)
        return self._due(np.setdiff1d(excluded_clusters(store), rows[slight & (not disputed)]))

    def _contested(self, rows: np.ndarray) -> np.ndarray:
        """Those of these excluded edges that are not ruled out. Their clusters must be known."""
        lone = self.store.verdicts["cluster_size"][rows] < labels.SHORTEST_CLUSTER
        return rows[~are_ruled_out(self.store, rows, lone)]

    def _due(self, rows: np.ndarray) -> list[Candidate]:
        """The candidates that have not been tried, or have become much more promising since."""
        store, due = self.store, []
        contested = set(self._contested(rows).tolist())
        # The more clusters the map rests on, the less one more can overturn.
        clusters = len(np.unique(store.verdicts["cluster"][store.open_rows(accepted=True)]))
        least = min(PROMISING[0] + clusters * PROMISING[1] if self._thorough else np.inf, PRESSING)
        for candidate in candidates(store, rows, pending=False):
            if candidate.rows[0] not in contested:
                continue
            promise, when = self._tried.get(candidate.cluster, (-np.inf, 0))
            grown = candidate.promise > min(1.5 * promise, promise + PRESSING)
            if self._worth(candidate) > least and (grown or self._judged > GROWTH * when):
                due.append(candidate)
        return sorted(due, key=self._worth, reverse=True)

    def _worth(self, candidate: Candidate) -> float:
        """Among many false edges, some are promising by chance. Failed trials tell how much."""
        return candidate.promise - HANDICAP * self._failures[int(candidate.is_cluster)]

    def _mark_tried(self, tried: list[Candidate]) -> None:
        for candidate in tried:
            self._tried[candidate.cluster] = candidate.promise, self._judged

    def _try_next(self, again: bool) -> None:
        self.search.descend()
        self._try_candidate()
        if again:
            self._try_whole_maps()

    def _try_all(self) -> None:
        search, (fixed, each) = self.search, CLOSING_WORK
        limit = search.work + fixed + each * len(self.store.tracks)
        trials.join(search)
        search.descend()
        self._try_whole_maps()
        while search.work < limit and self._try_candidate():
            pass

    def _try_candidate(self) -> bool:
        """Try the best one that is due, if any. Those that go in with it count as tried."""
        store, search = self.store, self.search
        if not (due := self._due(store.open_rows(accepted=False))):
            return False
        best, sort = due[0], int(due[0].is_cluster)
        gain, clusters = self._try(partial(trials.force, search, best))
        self._failures[sort] = 0 if gain > 0 else self._failures[sort] + (gain < -PRESSING)
        self._mark_tried([each for each in due if each is best or each.cluster in clusters])
        return True

    def _try_whole_maps(self) -> None:
        """Restart with the learned noise, with other noise, and with other biases."""
        store, search = self.store, self.search
        self._restarted = self._judged
        if not has_misfits(store):
            return
        trials.move_slips(search)
        # Many passes have agreed on a map that has retired poses, and they are beyond review.
        if store.totals["retired"] or self._uncontested:
            return
        learned = Parameters(self.skeleton.full.factors, store.model["biases"].copy(), ())
        search.allow_work()  # a wrong map is slow to search, and must not keep its rivals out
        gain, _ = self._try(partial(trials.restart, search, learned))
        sparse = len(store.open_rows(accepted=True)) < ESTABLISHED
        self._established = gain < CLOSE_CALL and not sparse
        if store.config.learn_noise:
            search.allow_work()
            self._try(partial(trials.restart_rescaled, search, learned, sparse))
            for biases in bias.scan(store, -1.0 if sparse else CLOSE_CALL):
                if search.work < search.deadline:
                    self._try(partial(trials.restart, search, replace(learned, biases=biases)))

    def _try(self, trial: Callable[[], None]) -> tuple[float, set[int]]:
        """Attempt a trial. Returns what it gained, and the clusters that it accepted."""
        store, search = self.store, self.search
        before = after = Outcome.of(store, search.score)

        def observed() -> None:
            nonlocal after
            trial()
            after = Outcome.of(store, search.score)

        kept = search.attempt(observed)
        self.rivals.compare(store, before, after, kept)
        return after.score - before.score, set(store.verdicts["cluster"][after.accepted].tolist())
