"""Reading the ledger out in the caller's terms: ids, results, events and health."""

from __future__ import annotations

from array import array

import numpy as np

from robust_backend import embedding
from robust_backend.geometry import arrays
from robust_backend.graph import Graph, Kind
from robust_backend.result import STATUS_NAMES, Event, Health, Noise, Result
from robust_backend.robust import segments
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.reasons import FIELDS, Reasons
from robust_backend.robust.tables import (
    ACCEPTED,
    CLOSURE,
    GRAVITY,
    INVALID,
    ODOMETRY,
    PENDING,
    REJECTED,
    UNHEARD,
    Reason,
)
from robust_backend.solver.residuals import chi_square, residual
from robust_backend.solver.tables import WORLD


class Transcript:
    """It also keeps what the solver has no use for: the ids, and the content of invalid edges."""

    def __init__(self, ledger: Ledger, dimension: int) -> None:
        self.ledger, self.dimension = ledger, dimension
        self.ids = array("Q", [0])  # by the solver's row; the first is the world's
        self._refused: dict[int, tuple[tuple[int, int], np.ndarray, np.ndarray | None]] = {}

    def keep_refused(
        self, row: int, i: int, j: int, measurement: np.ndarray, information: np.ndarray | None
    ) -> None:
        self._refused[row] = (
            (i, j),
            measurement.copy(),
            None if information is None else information.copy(),
        )

    def _lifted(self, poses: np.ndarray) -> np.ndarray:
        return arrays.to_3d(poses) if self.dimension == 3 else poses

    def _pairs(self, rows: np.ndarray) -> np.ndarray:
        edges, ids = self.ledger.solver.edges, np.frombuffer(self.ids, np.uint64)
        source, target = edges["source"][rows], edges["target"][rows]
        pairs = np.stack([ids[np.where(source == WORLD, target, source)], ids[target]], axis=1)
        for place in np.flatnonzero(target == WORLD):
            if rows[place] in self._refused:
                pairs[place] = np.array(self._refused[rows[place]][0], np.uint64)
        return pairs

    def _findings(
        self, rows: np.ndarray | slice
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Statuses, weights and what the reasons need. An edge with no weight is not accepted."""
        verdicts, edges = self.ledger.verdicts, self.ledger.solver.edges
        findings = {name: verdicts[name][rows].copy() for name in FIELDS}
        status = verdicts["status"][rows].copy()
        weights = np.where(
            edges["waiting"][rows], edges["weight"][rows], edges["applied"][rows]
        ) * (status == ACCEPTED)
        muted = (status == ACCEPTED) & (weights == 0)
        status[muted], findings["reason"][muted] = REJECTED, Reason.MUTED
        status[status == UNHEARD] = PENDING
        findings["weight"] = weights
        return status, weights, findings

    def _stated(self, chi2: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Chi-squares under the information as stated, before any learned stretch."""
        ledger, edges = self.ledger, self.ledger.solver.edges
        if (ledger.bench["stretch"] != 1).any():
            rows = np.flatnonzero((ledger.verdicts["stretch"] != 1).any(1))
            relative = arrays.between(poses[edges["source"][rows]], poses[edges["target"][rows]])
            errors = arrays.log(arrays.between(edges["measurement"][rows], relative))
            chi2[rows] = (np.einsum("kij,kj->ki", self._stated_whiteners(rows), errors) ** 2).sum(1)
        return np.where(ledger.valid(), chi2, np.nan)

    def _stated_whiteners(self, rows: np.ndarray) -> np.ndarray:
        solver = self.ledger.solver
        stretch = np.repeat(
            self.ledger.verdicts["stretch"][rows],
            (solver.dimension, solver.dof - solver.dimension),
            axis=1,
        )
        return solver.edges["whitener"][rows] * stretch[:, :, None]

    def noise(self) -> Noise:
        ledger = self.ledger
        sigma, stretch = np.sqrt(ledger.noise["scale"][CLOSURE]), ledger.bench["stretch"]
        stated = (stretch[:, 0] != 1).any(1) | (stretch[:, 1] == 1).all(1)
        factors = sigma * np.sqrt(np.where(stated[:, None], stretch[:, 0], stretch[:, 1]).prod(1))
        return Noise(
            float(factors[ODOMETRY]), float(factors[CLOSURE]), int(ledger.noise["samples"][CLOSURE])
        )

    def result(self, converged: bool, rows: np.ndarray | None = None) -> Result:
        """The present state, with the edges in the order of `rows` if that is given."""
        ledger, solver = self.ledger, self.ledger.solver
        solver.estimates()
        poses, chi2 = solver.evaluate()
        ids, every = np.array(self.ids, np.uint64), np.arange(len(chi2))
        rows = every if rows is None else rows
        order = 1 + np.argsort(ids[1:], kind="stable")
        status, weights, findings = self._findings(slice(None))
        pairs, segment = self._pairs(every), solver.poses["segment"][order]
        return Result(
            dimension=self.dimension,
            ids=ids[order],
            poses=self._lifted(poses[order]),
            dead_reckoning=self._lifted(ledger.tracks["reckoned"][order]),
            segments=segment,
            placed=segments.placed(ledger)[segment],
            pairs=pairs[rows],
            kinds=findings["kind"][rows],
            status_codes=status[rows],
            weights=weights[rows],
            chi2=self._stated(chi2, poses)[rows],
            reasons=Reasons(findings, pairs, rows),
            noise=self.noise(),
            converged=converged,
        )

    def events(self) -> list[Event]:
        ledger, verdicts = self.ledger, self.ledger.verdicts
        start = int(ledger.bench["first_changed"])
        if start >= len(verdicts):
            return []
        ledger.bench["first_changed"] = np.iinfo(np.int64).max
        rows = start + np.flatnonzero(
            (verdicts["told"][start:] != verdicts["status"][start:])
            | (ledger.solver.edges["applied"][start:] == 0) & (verdicts["told"][start:] == ACCEPTED)
        )
        status, weights, findings = self._findings(rows)
        told, others = verdicts["told"][rows], findings["other"]
        findings["other"] = np.where(others >= 0, np.arange(len(rows)), -1)
        reasons = Reasons(findings, self._pairs(np.maximum(others, 0)), np.arange(len(rows)))
        pairs, events = self._pairs(rows).tolist(), []
        for place in np.flatnonzero(
            (status != told) & (verdicts["status"][rows] != UNHEARD)
        ).tolist():
            row, kind = int(rows[place]), Kind(findings["kind"][place])
            verdicts["told"][row] = status[place]
            previous = None if told[place] == UNHEARD else STATUS_NAMES[told[place]]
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
                    self._chi2(row),
                    reasons[place],
                )
            )
        return events

    def _chi2(self, row: int) -> float:
        ledger, solver = self.ledger, self.ledger.solver
        if ledger.verdicts["status"][row] == INVALID:
            return np.nan
        edge = solver.edges[[row]].view(np.recarray)[0]
        edge.whitener[:] = self._stated_whiteners(np.array([row]))[0]
        return float(
            chi_square(
                edge,
                residual(
                    edge, solver.estimate(int(edge.source)), solver.estimate(int(edge.target))
                ),
            )
        )

    def health(self) -> Health:
        ledger, tally = self.ledger, self.ledger.solver.tally
        counts = ledger.noise["statuses"][CLOSURE:].sum(0).tolist()
        return Health(
            poses=int(tally["poses"]) - 1,
            edges=int(tally["edges"]),
            accepted=counts[ACCEPTED],
            pending=counts[PENDING] + counts[UNHEARD],
            rejected=counts[REJECTED],
            invalid=counts[INVALID],
            slipped=len(ledger.slipped),
            segments=int(tally["segments"]),
            unplaced=int((~segments.placed(ledger)).sum()),
            failures=ledger.failures,
            noise=self.noise(),
        )

    def graph(self) -> Graph:
        ledger, solver = self.ledger, self.ledger.solver
        edges, verdicts, rows = solver.edges, ledger.verdicts, np.arange(len(ledger.verdicts))
        whiteners = self._stated_whiteners(rows)
        information, measurements = (
            whiteners.transpose(0, 2, 1) @ whiteners,
            edges["measurement"].copy(),
        )
        offsets = edges["arm"][:, : self.dimension].copy()
        if self.dimension != solver.dimension:
            information = embedding.lift_matrices(information, 0.0)
            information[verdicts["kind"] <= CLOSURE] += np.diag([0, 0, 1e6, 1e6, 1e6, 0])
        information[verdicts["unstated"]] = np.nan
        measurements = self._lifted(measurements)
        for row in np.flatnonzero((verdicts["kind"] == GRAVITY) & ledger.valid()).tolist():
            measurements[row, :3], offsets[row] = offsets[row], 0.0
            information[row] = np.diag([0, 0, 0, 1, 1, 0]) * information[row, 0, 0]
        for row, (_, measurement, stated) in self._refused.items():
            measurements[row], information[row] = measurement, np.nan if stated is None else stated
        overrides = (verdicts["reason"] == Reason.TRUSTED).astype(np.int8) - (
            verdicts["reason"] == Reason.VETOED
        )
        ids = np.array(self.ids[1:], np.uint64)
        poses, fixed = self._lifted(solver.estimates()[1:]), int(ids[0]) if len(ids) else None
        return Graph(
            self.dimension,
            self._pairs(rows),
            measurements,
            information,
            verdicts["kind"].copy(),
            ids,
            poses,
            fixed,
            offsets,
            overrides,
        )
