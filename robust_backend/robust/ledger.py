"""The verdicts as Python sees them: it owns their tables, and wraps the compiled calls."""

from __future__ import annotations

import numpy as np

from robust_backend.config import GATES, KERNELS, Config
from robust_backend.errors import InputError
from robust_backend.graph import MAX_EDGES, MAX_POSES
from robust_backend.robust import evidence, gate, kernels, learning, rates, rulings, tables
from robust_backend.robust.tables import ACCEPTED, INVALID, ODOMETRY, REJECTED, Reason
from robust_backend.robust.trial import FEW_SAMPLES
from robust_backend.solver.incremental import URGENT
from robust_backend.solver.optimise import Objective, minimise
from robust_backend.solver.solver import Solver, grown
from robust_backend.solver.tables import NONE

RELEARNED = 300  # edges


class Ledger:
    """A verdict for each of the solver's edges, and a track for each of its poses."""

    def __init__(self, dimension: int, config: Config) -> None:
        self.solver = solver = Solver(dimension)
        self.verdict_table = np.zeros(0, tables.verdict_type(solver.width))
        self.track_table = np.zeros(0, tables.track_type(solver.width))
        self.noise = np.zeros(tables.GRAVITY + 1, tables.NOISE)
        self._benches = np.zeros(1, tables.bench_type(solver.dof, solver.width))
        self.bench = self._benches[0]
        self.bench_record = self._benches.view(np.recarray)[0]  # for code that compiles too
        self.noise_records = list(self.noise.view(np.recarray))
        self._dirty = self._benches["dirty"]
        self.bench["stretch"] = 1.0
        self.bench["turning"][2] = 1.0  # level until shown otherwise
        self.failures = 0
        self.slipped: set[int] = set()  # the odometry edges that are overruled
        self.home = 0  # the segment whose frame is the map's
        self.reserve(1, 1)
        self.configure(config)
        self.forget_noise()

    @property
    def verdicts(self) -> np.ndarray:
        return self.verdict_table[: self.solver.tally["edges"]]

    @property
    def tracks(self) -> np.ndarray:
        return self.track_table[: self.solver.tally["poses"]]

    def docket(self, latest: int | None = None) -> np.ndarray:
        """The rows that have been judged, or the latest of them: all but the chain of odometry."""
        heard = int(self.bench["heard"])
        start = 0 if latest is None else max(heard - latest, 0)
        return self.verdict_table["docket"][start:heard].astype(np.int64)

    def accepted(self) -> np.ndarray:
        """The accepted rows outside the chain of odometry, those that await a new hearing too."""
        rows = self.verdict_table["docket"][: self.bench["docket_size"]].astype(np.int64)
        return rows[self.verdicts["status"][rows] == ACCEPTED]

    def configure(self, config: Config) -> None:
        self.config, bench = config, self.bench
        # Between whole solves, a switch at its optimum acts as this kernel.
        kernel = "geman_mcclure" if config.method == "switchable" else config.kernel
        bench["gate"], bench["kernel"] = GATES.index(config.gate), KERNELS.index(kernel)
        bench["gate_limits"] = kernels.quantile(config.confidence, np.maximum(np.arange(7), 1))
        bench["kernel_limits"] = config.kernel_scale**2 or bench["gate_limits"]
        bench["learn"] = config.learn_noise and config.gate == "evidence"
        bench["robust_odometry"] = config.robust_odometry

    def forget_noise(self) -> None:
        self.noise["taught"] = self.noise["samples"] = self.noise["novelty"] = 0
        self.noise["density"] = learning.first_density(self.config.learn_noise)
        self.noise["scale"] = self.noise["announced"] = 1.0

    def learn(self) -> None:
        """Fit the noise models that have new lessons. A surprise reopens the old verdicts."""
        for kind in np.flatnonzero(self.noise["novelty"] > 0):
            noise = self.noise_records[kind]
            vague = noise.samples < FEW_SAMPLES
            learning.fit(noise, may_shrink=kind == tables.CLOSURE)
            if vague or not 1 / 3 < noise.scale / noise.announced < 3:
                noise.announced = noise.scale
                self.reopen()

    def relearn_noise(self) -> None:
        """After information was rescaled: learn again, from tests of the latest accepted edges."""
        self.forget_noise()
        rows = self.docket()
        rows = rows[
            (self.verdicts["status"][rows] == ACCEPTED) & (self.verdicts["kind"][rows] != ODOMETRY)
        ]
        if self.bench["learn"]:
            gate.relearn(self.court, rows[-RELEARNED:])
            self.learn()
        self.reopen()

    def reserve(self, poses: int, edges: int) -> None:
        """Make room for this many rows in all."""
        if poses > MAX_POSES + 1 or edges > MAX_EDGES:
            raise InputError(f"a graph may hold {MAX_POSES:,} poses and {MAX_EDGES:,} edges")
        solver = self.solver
        solver.reserve(poses, edges)
        spare = len(self.verdict_table) - 1
        self.verdict_table[spare:] = np.zeros(1, self.verdict_table.dtype)
        self.verdict_table = grown(self.verdict_table, len(solver.edge_table) + 1)
        self.track_table = grown(self.track_table, len(solver.pose_table))
        self.pose_room = min(len(solver.pose_table), MAX_POSES + 1)
        self.edge_room = min(len(solver.edge_table), MAX_EDGES)
        self.court = tables.new_court(
            solver.state, self.verdict_table, self.track_table, self.noise, self._benches
        )

    def add_segment(self, point: np.ndarray) -> int:
        self.reserve(int(self.solver.tally["poses"]) + 1, 0)
        index = self.solver.add_segment(point)
        self.track_table[index] = point, 0.0, 0, NONE
        return index

    def rule(
        self, rows: np.ndarray | list[int], status: int, reason: Reason, other: int = NONE
    ) -> None:
        """Give edges a status, at full weight if they are accepted."""
        rows = np.array(rows, np.int64)
        self.verdicts["other"][rows] = other
        rulings.rule_all(self.court, rows, status, int(reason), float(status == ACCEPTED))

    def reopen(self) -> None:
        """The map has changed under the old verdicts: have the audit go over them."""
        self.bench["epoch"] += 1
        rulings.rescan(self.bench_record)

    def test(self, row: int) -> float:
        """Test an edge against the rest of the map, and return its log-odds; NaN if nothing can."""
        return evidence.weigh(self.court, int(row), False)

    def suppose(self, row: int, error: np.ndarray, covariance: np.ndarray) -> float:
        """The log-odds for an edge if the map left it this whitened error, with this covariance."""
        self.solver.tally["error"], self.solver.tally["product"] = error, covariance
        return evidence.weigh(self.court, int(row), True)

    def run_support(self, size: int) -> float:
        return float(rates.run_support(size, self.noise_records[tables.CLOSURE]))

    def apart(self, row: int) -> bool:
        """Are an edge's ends in segments whose relative place is unknown?"""
        edge, frames, segment = (
            self.solver.edges[row],
            self.solver.segments["frame"],
            self.solver.poses["segment"],
        )
        return bool(frames[segment[edge["source"]]] != frames[segment[edge["target"]]])

    def retry(self, rows: np.ndarray) -> None:
        """Have the gate look at these edges again now."""
        place = 0
        while place < len(rows):
            place = gate.revisit(self.court, rows, place)
            if self.bench["dirty"]:
                self.solve()

    def audit_all(self) -> None:
        self.retry(self.docket())

    def solve(self) -> None:
        """Bring the map up to date with the verdicts. If that fails, undo the latest of them."""
        largest = self.solver.update()
        if largest > URGENT:
            self._recover(largest)
        self._dirty[0] = False

    def _recover(self, largest: float) -> None:
        """Fall back on damped steps from the linearisation points, which are always finite."""
        solver = self.solver
        if not np.isfinite(largest):
            self.failures += 1
            latest = self.docket(1)
            latest = latest[self.verdicts["status"][latest] == ACCEPTED]
            latest = latest[~self.verdicts["settled"][latest]]
            self.verdicts["settled"][latest] = True
            self.rule(latest, REJECTED, Reason.BROKE_SOLVER)
        solver.stay(solver.poses["point"].copy())
        minimise(solver, Objective(), tolerance=1e-3, iterations=20)

    def valid(self) -> np.ndarray:
        return self.verdicts["status"] != INVALID
