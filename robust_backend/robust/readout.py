"""Reading the store out in the caller's terms: ids, results, events and health."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robust_backend import embedding
from robust_backend.geometry import arrays, group
from robust_backend.graph import Graph, Kind
from robust_backend.result import STATUS_NAMES, Doubt, Event, Health, Noise, Result
from robust_backend.robust import bias, doubts, frames
from robust_backend.robust.doubts.map_fit import MapFit
from robust_backend.robust.reasons import FIELDS, Reasons
from robust_backend.robust.rivals import Rival
from robust_backend.robust.store.insertion import usual_family
from robust_backend.robust.store.store import Slip, Store
from robust_backend.robust.store.tables import (
    ACCEPTED,
    CLOSURE,
    GRAVITY,
    INVALID,
    ODOMETRY,
    PENDING,
    REJECTED,
    UNSTATED,
    UNTESTED,
    Reason,
)
from robust_backend.solver.tables import RELATIVE, WORLD

VAGUE = 10.0  # times the usual sigma of a step, from which its reason says so


def overrides_of(reasons: np.ndarray) -> np.ndarray:
    """As a Graph has them."""
    return (reasons == Reason.TRUSTED).astype(np.int8) - (reasons == Reason.VETOED)


def _renumbered(doubt: Doubt, rows: np.ndarray) -> Doubt:
    return doubt if doubt.row is None else replace(doubt, row=int(np.argmax(rows == doubt.row)))


class Stated(NamedTuple):
    """An edge as it was added, where the store holds it otherwise or not at all."""

    pair: tuple[int, int]
    measurement: np.ndarray
    information: np.ndarray  # all NaN if there was none
    offset: np.ndarray


class Readout:
    """It also keeps what the solver has no use for: the ids, and some edges as they were stated."""

    def __init__(self, store: Store, dimension: int) -> None:
        self.store, self.dimension = store, dimension
        self.ids = array("Q", [0])  # by the solver's row; the first is the world's
        self.stated: dict[int, Stated] = {}  # invalid edges, and those that name retired poses
        self._slipped = self._slip_middles()  # those that an event has told of

    def _slip_middles(self) -> set[int]:
        return {int(slip.rows[len(slip.rows) // 2]) for slip in self.store.slips}

    def lifted(self, poses: np.ndarray) -> np.ndarray:
        return arrays.to_3d(poses) if self.dimension == 3 else poses

    def _pairs(self, rows: np.ndarray) -> np.ndarray:
        edges, ids = self.store.solver.edges, np.frombuffer(self.ids, np.uint64)
        source, target = edges["source"][rows], edges["target"][rows]
        pairs = np.stack([ids[np.where(source == WORLD, target, source)], ids[target]], axis=1)
        for place, row in enumerate(rows.tolist() if self.stated else ()):
            if row in self.stated:
                pairs[place] = np.array(self.stated[row].pair, np.uint64)
        return pairs

    def _findings(
        self, rows: np.ndarray | slice
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Statuses, weights and what the reasons need. An edge with no weight is not accepted."""
        verdicts, edges = self.store.verdicts, self.store.solver.edges
        findings = {name: verdicts[name][rows].copy() for name in FIELDS}
        status = verdicts["status"][rows].copy()
        weights = np.where(
            edges["waiting"][rows], edges["weight"][rows], edges["applied"][rows]
        ) * (status == ACCEPTED)
        weights[findings["reason"] == Reason.COPY] = 1.0
        for slip in self.store.slips:
            self._describe_slip(slip, np.arange(len(verdicts))[rows], weights, findings)
        muted = (status == ACCEPTED) & (weights == 0)
        status[muted], findings["reason"][muted] = REJECTED, Reason.MUTED
        status[status == UNTESTED] = PENDING
        # It came in with its cluster, so its own test, against another map, was not what decided.
        overruled = (findings["reason"] == Reason.FITS) & ~(findings["log_odds"] > 0)
        findings["reason"][overruled] = Reason.SUPPORTED
        findings["weight"] = weights
        return status, weights, findings

    def _describe_slip(
        self, slip: Slip, rows: np.ndarray, weights: np.ndarray, findings: dict[str, np.ndarray]
    ) -> None:
        """The solver takes a slip as a larger sigma. Users are given it as a smaller weight."""
        store, places = self.store, np.flatnonzero(np.isin(rows, slip.rows))
        if not len(places):
            return
        edges, verdicts = store.solver.edges[slip.rows], store.verdicts[rows[places]]
        sources, targets = (
            np.array([store.solver.estimate(int(pose)) for pose in edges[end]])
            for end in frames.ENDS
        )
        errors = arrays.log(arrays.between(edges["measurement"], arrays.between(sources, targets)))
        findings["miss"][places] = group.lengths(errors.sum(0))
        findings["reason"][places] = Reason.SLIPPED if len(edges) == 1 else Reason.SHARES_SLIP
        factors = store.model["factors"][verdicts["family"]]
        weights[places] *= (factors / verdicts["scale"]).min(1) ** 2

    def _describe_odometry(self, chi2: np.ndarray, findings: dict[str, np.ndarray]) -> None:
        """Give the numbers of the steps that say little, or that the map does not follow."""
        store = self.store
        plain = findings["reason"] == Reason.ODOMETRY
        sharpness = np.diagonal(store.solver.edges["whitener"], axis1=1, axis2=2)[:, [0, -1]]
        sigmas = 1 / np.where(plain[:, None], sharpness, np.inf)
        usual = store.step_sigmas(store.model["factors"])[0]
        vague = plain & (sigmas[:, 0] > max(VAGUE * usual, store.mean_step))
        findings["reason"][vague], findings["miss"][vague] = Reason.VAGUE, sigmas[vague]
        strained = (chi2 > store.model["gate_limits"][findings["rank"]]) | (
            findings["weight"] < 0.5
        )
        rows = np.flatnonzero(plain & strained)
        findings["reason"][rows], findings["chi2"][rows] = Reason.STRAINED, chi2[rows]
        findings["miss"][rows] = store.lengths(store.solver.residuals(rows))

    def _all_stated_chi2(self, chi2: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """`_stated_chi2` of every edge. For most, the solver's own differs only by a factor."""
        store, edges, verdicts = self.store, self.store.solver.edges, self.store.verdicts
        scales = verdicts["scale"]
        chi2 = chi2 * scales[:, 0] ** 2
        uneven = (scales[:, 0] != scales[:, 1]) | (verdicts["rank"] < store.solver.dof)
        uneven |= (verdicts["stated"] != edges["measurement"]).any(1)
        rows = np.flatnonzero(uneven & (edges["form"] == RELATIVE))
        chi2[rows] = self._stated_chi2(rows, errors[rows])
        return np.where(store.valid(), chi2, np.nan)

    def _stated_chi2(self, rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """From the solver's errors, under the measurements and information as they were stated."""
        store = self.store
        stated, used = store.verdicts["stated"][rows], store.solver.edges["measurement"][rows]
        if (debiased := (stated != used).any(1)).any():
            relative = arrays.compose(used, arrays.exp(errors))
            errors = np.where(
                debiased[:, None], arrays.log(arrays.between(stated, relative)), errors
            )
        return (np.einsum("kij,kj->ki", store.stated_whiteners(rows), errors) ** 2).sum(1)

    def noise(self) -> Noise:
        store = self.store
        families = [usual_family(store.totals["members"], kind) for kind in (ODOMETRY, CLOSURE)]
        odometry, closures = np.sqrt(store.model["factors"][families].prod(1)).tolist()
        return Noise(odometry, closures, int(store.totals["samples"]))

    def result(
        self, converged: bool, rivals: Sequence[Rival], rows: np.ndarray | None = None
    ) -> Result:
        """The present state, with the edges in the order of `rows` if that is given."""
        store, solver = self.store, self.store.solver
        errors = np.empty((solver.edge_count, solver.dof))
        poses, chi2 = solver.evaluate(errors=errors)
        ids, every = np.array(self.ids, np.uint64), np.arange(len(chi2))
        rows = every if rows is None else rows
        order = 1 + np.argsort(ids[1:], kind="stable")
        status, weights, findings = self._findings(slice(None))
        self._describe_odometry(chi2, findings)
        found = doubts.find(MapFit(store, self.ids, errors), rivals)
        pairs, segment = self._pairs(every), solver.poses["segment"][order]
        return Result(
            dimension=self.dimension,
            ids=ids[order],
            poses=self.lifted(poses[order]),
            dead_reckoning=self.lifted(store.tracks["reckoned"][order]),
            segments=segment,
            placed=frames.placed(store)[segment],
            pairs=pairs[rows],
            kinds=findings["kind"][rows],
            status_codes=status[rows],
            weights=weights[rows],
            chi2=self._all_stated_chi2(chi2, errors)[rows],
            reasons=Reasons(findings, pairs, rows),
            noise=self.noise(),
            converged=converged,
            doubt_details=tuple(_renumbered(doubt, rows) for doubt in found),
            biases=bias.proven(store) if converged else {},
        )

    def events(self) -> list[Event]:
        store, verdicts = self.store, self.store.verdicts
        slipped = self._slip_middles()
        if slipped != self._slipped:
            store.annotate(sorted(slipped ^ self._slipped), told=UNTESTED)
            self._slipped = slipped
        start = int(store.totals["first_changed"])
        if start >= len(verdicts):
            return []
        store.set_counters(first_changed=np.iinfo(np.int64).max)
        rows = start + np.flatnonzero(
            (verdicts["told"][start:] != verdicts["status"][start:])
            | (store.solver.edges["applied"][start:] == 0)
            & (verdicts["told"][start:] == ACCEPTED)
            & (verdicts["reason"][start:] != Reason.COPY)
        )
        if not len(rows):
            return []
        status, weights, findings = self._findings(rows)
        told, others = verdicts["told"][rows], findings["other"]
        findings["other"] = np.where(others >= 0, np.arange(len(rows)), -1)
        reasons = Reasons(findings, self._pairs(np.maximum(others, 0)), np.arange(len(rows)))
        chi2, valid = np.full(len(rows), np.nan), verdicts["status"][rows] != INVALID
        chi2[valid] = self._stated_chi2(rows[valid], store.solver.residuals(rows[valid]))
        pairs, events = self._pairs(rows).tolist(), []
        for place in np.flatnonzero(
            (status != told) & (verdicts["status"][rows] != UNTESTED)
        ).tolist():
            row, kind = int(rows[place]), Kind(findings["kind"][place])
            store.mark_told(row, status[place])
            previous = None if told[place] == UNTESTED else STATUS_NAMES[told[place]]
            name, weight = STATUS_NAMES[status[place]], float(weights[place])
            events.append(
                Event(
                    row,
                    pairs[place][0],
                    pairs[place][1],
                    kind,
                    name,
                    previous,
                    weight,
                    float(chi2[place]),
                    reasons[place],
                )
            )
        return events

    def health(self) -> Health:
        store, solver = self.store, self.store.solver
        counts = store.totals["statuses"][CLOSURE:].sum(0).tolist()
        return Health(
            poses=solver.pose_count - 1,
            edges=solver.edge_count,
            accepted=counts[ACCEPTED],
            pending=counts[PENDING] + counts[UNTESTED],
            rejected=counts[REJECTED],
            invalid=counts[INVALID],
            slipped=len(store.slips),
            segments=len(solver.segments),
            unplaced=int((~frames.placed(store)).sum()),
            failures=store.failures,
            noise=self.noise(),
            active_poses=solver.pose_count - 1,
        )

    def _as_stated(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Measurements, information and offsets, of edges that the store holds as they came."""
        store, solver, verdicts = self.store, self.store.solver, self.store.verdicts[rows]
        whiteners = store.stated_whiteners(rows)
        information = whiteners.transpose(0, 2, 1) @ whiteners
        offsets = solver.edges["arm"][rows, : self.dimension].copy()
        if self.dimension != solver.dimension:
            information = embedding.lift_matrices(information, 0.0)
            information[verdicts["kind"] <= CLOSURE] += np.diag([0, 0, 1e6, 1e6, 1e6, 0])
        information[np.isin(verdicts["family"], (ODOMETRY + UNSTATED, CLOSURE + UNSTATED))] = np.nan
        measurements = self.lifted(verdicts["stated"].copy())
        for row in np.flatnonzero((verdicts["kind"] == GRAVITY) & (verdicts["status"] != INVALID)):
            measurements[row, :3], offsets[row] = offsets[row], 0.0
            information[row] = np.diag([0, 0, 0, 1, 1, 0]) * information[row, 0, 0]
        return measurements, information, offsets

    def stated_edge(self, row: int) -> Stated:
        if row in self.stated:
            return self.stated[row]
        columns = (column[0] for column in self._as_stated(slice(row, row + 1)))
        return Stated(tuple(self._pairs(np.array([row]))[0].tolist()), *columns)

    def graph(self) -> Graph:
        solver, verdicts = self.store.solver, self.store.verdicts
        measurements, information, offsets = self._as_stated(slice(None))
        for row, stated in self.stated.items():
            _, measurements[row], information[row], offsets[row] = stated
        ids = np.array(self.ids[1:], np.uint64)
        poses, fixed = self.lifted(solver.estimates()[1:]), int(ids[0]) if len(ids) else None
        return Graph(
            self.dimension,
            self._pairs(np.arange(len(verdicts))),
            measurements,
            information,
            verdicts["kind"].copy(),
            ids,
            poses,
            fixed,
            offsets,
            overrides_of(verdicts["reason"]),
        )
