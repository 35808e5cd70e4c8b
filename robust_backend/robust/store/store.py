"""The tables as Python sees them: every change to them, and the means to undo a trial."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robust_backend.config import GATES, KERNELS, Config
from robust_backend.errors import InputError
from robust_backend.geometry import arrays
from robust_backend.graph import MAX_EDGES, MAX_POSES
from robust_backend.robust import kernels
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.store import tables
from robust_backend.robust.store.insertion import usual_family
from robust_backend.robust.store.tables import (
    ACCEPTED,
    INVALID,
    ODOMETRY,
    PENDING,
    REJECTED,
    UNTESTED,
    Reason,
)
from robust_backend.robust.store.verdicts import ever_judged, set_verdicts
from robust_backend.solver.growth import grown
from robust_backend.solver.solver import Saved, Solver
from robust_backend.solver.tables import NONE


@dataclass(frozen=True, eq=False)
class Slip:
    """An unknown offset somewhere on a stretch of odometry."""

    rows: np.ndarray
    sigmas: np.ndarray  # of the offset's translation and rotation, which the rows share equally
    log_prior: float  # of that size


@dataclass(frozen=True)
class Parameters:
    """What an explanation says of the noise and the odometry."""

    factors: np.ndarray
    biases: np.ndarray
    slips: tuple[Slip, ...]


@dataclass(frozen=True)
class SavedStore:
    """Copies of all that a trial can change. No edge or pose may be added before it is restored."""

    verdicts: np.ndarray
    model: np.ndarray
    totals: np.ndarray
    solver: Saved
    slips: tuple[Slip, ...]


class Store:
    """A verdict for each of the solver's edges, a track for each pose, and the learned model."""

    def __init__(
        self,
        dimension: int,
        config: Config,
        odometry_guessed: bool = False,
        solver: Solver | None = None,
    ) -> None:
        self.solver = solver = solver or Solver(dimension)
        dof, width = solver.dof, solver.width
        self.odometry_guessed = odometry_guessed  # is its stated noise a guess in size?
        self.parts = (np.arange(dof) >= dimension).astype(int)  # by axis: 1 if it is a rotation
        self.slips: tuple[Slip, ...] = ()
        # While the skeleton is searched, the noise factors of the full graph. Otherwise None.
        self.full_factors: np.ndarray | None = None
        self.least_factor = 0.0  # of the noise in the full graph
        self.settled = np.zeros(3, int)  # closures that are excluded for good, by nearest neighbour
        self.failures = 0
        self.home = 0  # the segment whose frame is the map's
        self._verdicts = np.zeros(0, tables.verdict_type(dof, width))
        self._tracks = np.zeros(0, tables.track_type(width))
        self._model = np.zeros(1, tables.model_type(dof))
        self._totals = np.zeros(1, tables.totals_type(dof))
        self._scratch = np.zeros(1, tables.scratch_type(dof, width))
        self.model, self.totals, self.incoming = self._model[0], self._totals[0], self._scratch[0]
        self._dirty = self._totals["dirty"]
        self.model["factors"] = 1.0
        self.model["false_widths"] = PRIORS.false_widths
        self.model["slight_miss"] = 2 * np.array(PRIORS.poor_sigmas)
        self.totals["variances"] = self.totals["mean_step"] = 1.0
        self.totals["axes"][[0, 1, -1]] = True
        self.reserve(1, 1)
        self.configure(config)

    def successor(self, solver: Solver, verdicts: np.ndarray, tracks: np.ndarray) -> Store:
        """A store with these tables, and all that this one has learned."""
        new = Store(solver.dimension, self.config, self.odometry_guessed, solver)
        new.verdicts[:], new.tracks[:] = verdicts, tracks
        new._model[:], new._totals[:] = self._model, self._totals
        new.least_factor, new.failures, new.home = self.least_factor, self.failures, self.home
        return new

    def __getstate__(self) -> tuple:
        tables = self.verdicts, self.tracks, self._model, self._totals
        names = ("slips", "least_factor", "settled", "failures", "home")
        learned = {name: getattr(self, name) for name in names}
        return self.config, self.odometry_guessed, self.solver, tables, learned

    def __setstate__(self, state: tuple) -> None:
        config, odometry_guessed, solver, tables, learned = state
        Store.__init__(self, solver.dimension, config, odometry_guessed, solver)
        self.verdicts[:], self.tracks[:], self._model[:], self._totals[:] = tables
        vars(self).update(learned)

    @property
    def verdicts(self) -> np.ndarray:
        return self._verdicts[: self.solver.edge_count]

    @property
    def tracks(self) -> np.ndarray:
        return self._tracks[: self.solver.pose_count]

    @property
    def mean_step(self) -> float:
        """The length of a step of odometry, which is the model's unit of length."""
        return float(self.totals["mean_step"])

    @property
    def ever_judged(self) -> int:
        return int(ever_judged(self.totals))

    @property
    def in_skeleton(self) -> bool:
        return self.full_factors is not None

    def step_sigmas(self, factors: np.ndarray) -> np.ndarray:
        """Those of a typical step of odometry, under these noise factors."""
        family = usual_family(self.totals["members"], ODOMETRY)
        return factors[family, self.parts] * np.sqrt(self.totals["variances"][family])

    def queued(self) -> np.ndarray:
        """The rows that go through the gate, in order: all but the chain of odometry."""
        return self._verdicts["queue"][: self.totals["queued"]].astype(np.int64)

    def judged(self) -> np.ndarray:
        """Those of them that have been through it."""
        return self._verdicts["queue"][: self.totals["judged"]].astype(np.int64)

    def reviewable(self) -> np.ndarray:
        """The rows whose verdict may change."""
        rows, verdicts = self.judged(), self.verdicts
        return rows[~verdicts["fixed"][rows] & (verdicts["kind"][rows] != ODOMETRY)]

    def open_rows(self, accepted: bool) -> np.ndarray:
        """Those of them that are accepted, or else those that are excluded."""
        rows = self.reviewable()
        status = self.verdicts["status"][rows]
        return rows[status == ACCEPTED if accepted else (status == PENDING) | (status == REJECTED)]

    def counted_axes(self, rows: np.ndarray | slice) -> np.ndarray:
        """For each edge, the axes on which it is evidence."""
        return self.verdicts["measured"][rows] & self.totals["axes"]

    def robots(self, rows: np.ndarray) -> np.ndarray:
        edges = self.solver.edges
        return self.tracks["robot"][np.maximum(edges["source"][rows], edges["target"][rows])]

    def newest_poses(self) -> tuple[np.ndarray, np.ndarray]:
        """The robots, and the newest pose of each."""
        robots, back = np.unique(self.tracks["robot"][:0:-1], return_index=True)
        return robots, len(self.tracks) - 1 - back

    def lengths(self, twists: np.ndarray) -> np.ndarray:
        """The metres and radians in each."""
        return np.sqrt(twists**2 @ (self.parts[:, None] == [0, 1]))

    def valid(self) -> np.ndarray:
        return self.verdicts["status"] != INVALID

    def configure(self, config: Config) -> None:
        self.config, model = config, self.model
        # Between whole solves, a switch at its optimum acts as this kernel.
        kernel = "geman_mcclure" if config.method == "switchable" else config.kernel
        if kernel == "auto":
            kernel = "pareto" if config.gate == "evidence" else "dcs"
        model["gate"], model["kernel"] = GATES.index(config.gate), KERNELS.index(kernel)
        model["gate_limits"] = kernels.quantile(config.confidence, np.maximum(np.arange(7), 1))
        model["kernel_limits"] = config.kernel_scale**2 or model["gate_limits"]

    def accept_all(self) -> None:
        """Promise that every edge will keep its full weight, which makes adding one quicker."""
        self.model["accepts_all"] = True

    def reserve(self, poses: int, edges: int) -> None:
        """Make room for this many rows in all."""
        if poses > MAX_POSES + 1 or edges > MAX_EDGES:
            raise InputError(f"a graph may hold {MAX_POSES:,} poses and {MAX_EDGES:,} edges")
        solver = self.solver
        solver.reserve(poses, edges)
        self._verdicts = grown(self._verdicts, solver.room[1])
        self._tracks = grown(self._tracks, solver.room[0])
        self.pose_room = min(solver.room[0], MAX_POSES + 1)
        self.edge_room = min(solver.room[1], MAX_EDGES)
        own = self._verdicts, self._tracks, self._model, self._totals, self._scratch
        self.tables = tables.new_tables(solver.state, *map(tables.for_numba, own))

    def add_segment(self, point: np.ndarray, robot: int) -> int:
        self.reserve(self.solver.pose_count + 1, 0)
        index = self.solver.add_segment(point)
        track = self._tracks[index]
        track["reckoned"], track["latest_edge"], track["robot"] = point, NONE, robot
        return index

    def set_verdicts(self, rows: ArrayLike, status: int, reason: Reason) -> None:
        """Give edges a status, at full weight if they are accepted."""
        set_verdicts(self.tables, np.array(rows, np.int64), status, int(reason))

    def annotate(self, rows: ArrayLike, **columns: ArrayLike) -> None:
        """Set columns of the verdicts that the solver does not depend on."""
        for name, values in columns.items():
            self.verdicts[name][np.asarray(rows, int)] = values
        if "told" in columns:
            first = np.asarray(rows, int).min(initial=self.totals["first_changed"])
            self.set_counters(first_changed=first)

    def mark_told(self, row: int, status: int) -> None:
        self._verdicts["told"][row] = status

    def set_counters(self, **values: ArrayLike) -> None:
        for name, value in values.items():
            self.totals[name] = value

    def set_log_odds(self, log_odds: np.ndarray) -> None:
        """The prior odds that the gate gives a new edge."""
        self.model["log_odds"] = log_odds[:, : self.model["log_odds"].shape[1]]

    def set_least_factor(self, factor: float) -> None:
        self.least_factor = factor

    def set_weights(self, rows: np.ndarray, weights: np.ndarray) -> bool:
        """Reweight edges during a whole solve. Returns whether one came or went."""
        return self.solver.reweight(rows, weights)

    def set_noise(self, factors: np.ndarray, slips: tuple[Slip, ...]) -> None:
        """Scale each edge's sigmas by its family's factors, and add the variance of the slips."""
        verdicts = self.verdicts
        scales = factors[verdicts["family"]]
        if not self.in_skeleton:
            scales *= verdicts["inflation"][:, None]
        for slip in slips:
            variances = slip.sigmas**2 / len(slip.rows) * self.stated_precisions(slip.rows)
            scales[slip.rows] = np.sqrt(scales[slip.rows] ** 2 + variances)
        ratios = (verdicts["scale"] / scales)[:, self.parts]
        self.solver.scale_whiteners(np.where(verdicts["measured"], ratios, 1.0))
        verdicts["scale"] = scales
        if (factors > 2 * self.model["factors"])[self.totals["members"] > 0].any():
            verdicts["expected"] = np.inf  # an edge that seemed hopeless is worth another test
        self.model["factors"], self.slips = factors, slips
        self._relinearise()

    def stated_whiteners(self, rows: np.ndarray | slice) -> np.ndarray:
        verdicts = self.verdicts
        scales = np.where(verdicts["measured"][rows], verdicts["scale"][rows][:, self.parts], 1.0)
        return self.solver.edges["whitener"][rows] * scales[:, :, None]

    def stated_precisions(self, rows: np.ndarray) -> np.ndarray:
        """For each edge, one over its typical stated variance in translation and in rotation."""
        measured = self.verdicts["measured"][rows]
        diagonal = np.diagonal(self.solver.edges["whitener"][rows], axis1=1, axis2=2)
        split = [0, self.solver.dimension]
        logs = np.add.reduceat(np.log(np.where(measured, diagonal, 1.0)), split, axis=1)
        counts = np.add.reduceat(measured.astype(int), split, axis=1)
        return (np.exp(logs / np.maximum(counts, 1)) * self.verdicts["scale"][rows]) ** 2

    def odometry_of(self, robot: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of a robot's odometry, and their lengths."""
        verdicts = self.verdicts
        rows = np.flatnonzero((verdicts["kind"] == ODOMETRY) & (verdicts["status"] == ACCEPTED))
        rows = rows[self.robots(rows) == robot]
        return rows, np.linalg.norm(verdicts["stated"][rows, : self.solver.dimension], axis=1)

    def set_bias(self, robot: int, bias: np.ndarray) -> None:
        """Take this error for each metre out of a robot's odometry."""
        rows, lengths = self.odometry_of(robot)
        corrections = arrays.exp(-lengths[:, None] * bias)
        measurements = arrays.compose(self.verdicts["stated"][rows], corrections)
        self.solver.set_measurements(rows, measurements)
        self.model["biases"][robot] = bias
        self._relinearise()

    def parameters(self) -> Parameters:
        return Parameters(self.model["factors"].copy(), self.model["biases"].copy(), self.slips)

    def set_parameters(self, parameters: Parameters) -> None:
        self.set_noise(parameters.factors, parameters.slips)
        for robot in np.flatnonzero((parameters.biases != self.model["biases"]).any(1)):
            self.set_bias(int(robot), parameters.biases[robot])

    def set_frames(self, holds: np.ndarray, frames: np.ndarray, references: np.ndarray) -> None:
        self.solver.set_frames(frames, references)
        for segment in np.flatnonzero((holds != self.solver.segments["hold"]).any((1, 2))):
            self.solver.hold(int(segment), holds[segment])
            self._dirty[0] = True

    def move(self, members: np.ndarray, transform: np.ndarray) -> None:
        """Move whole components, given as a mask of poses."""
        self.solver.move_rows(np.flatnonzero(members), transform)
        self.solver.relinearise_references(members)
        self._dirty[0] = True

    def dead_reckon(self) -> None:
        """Put every pose where the odometry from the start of its segment does."""
        self.solver.linearise_at(self.solver.dead_reckoning())
        self._relinearise()

    def _relinearise(self) -> None:
        self.solver.relinearise()
        self._dirty[0] = True

    def update(self) -> float:
        """Solve incrementally, and return how far a pose is from its linearisation point."""
        self._dirty[0] = False
        return self.solver.update()

    def settle(self, rows: np.ndarray, contexts: np.ndarray) -> None:
        """Take excluded closures out of review."""
        self.annotate(rows, fixed=True)
        self.settled += np.bincount(contexts, minlength=len(self.settled))

    def requeue(self, rows: np.ndarray) -> None:
        """Have the gate judge these edges again, as if they were new."""
        self.set_verdicts(rows, UNTESTED, Reason.NOT_JUDGED)
        self.totals["judged"] = np.argmax(self.verdicts["status"][self.queued()] == UNTESTED)

    def forget(self) -> None:
        """Drop all that was learned, and every verdict but an operator's."""
        verdicts, rows = self.verdicts, self.queued()
        rows = rows[~np.isin(verdicts["reason"][rows], (Reason.TRUSTED, Reason.VETOED))]
        rows = rows[verdicts["kind"][rows] != ODOMETRY]
        self.annotate(rows, fixed=False)
        self.settled[:], self.least_factor = 0, 0.0
        if len(rows):
            self.requeue(rows)
        model = self.model
        self.set_parameters(Parameters(np.ones_like(model["factors"]), 0 * model["biases"], ()))

    def save(self) -> SavedStore:
        tables = self.verdicts.view(np.uint8).copy(), self._model.copy(), self._totals.copy()
        return SavedStore(*tables, self.solver.save(), self.slips)

    def restore(self, saved: SavedStore) -> None:
        """Go back to what was saved, factorised at the same linearisation points."""
        self.verdicts.view(np.uint8)[:] = saved.verdicts
        self._model[:], self._totals[:], self.slips = saved.model, saved.totals, saved.slips
        self.solver.restore(saved.solver)
        self._dirty[0] = False
