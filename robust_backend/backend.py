"""The online interface: add edges, update, and read poses and verdicts."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import wraps
from numbers import Integral, Real
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from robust_backend import embedding, second_opinion
from robust_backend.arguments import as_position, checked_id, gravity_information, revised, shaped
from robust_backend.batch import solve
from robust_backend.config import Config
from robust_backend.errors import BackendError, InputError, check_type
from robust_backend.geometry import arrays, group
from robust_backend.graph import ROBOT_SHIFT, Graph, Kind
from robust_backend.lifelong import anchoring, coverage, replacement, whole
from robust_backend.lifelong.history import History
from robust_backend.lifelong.overrides import relabel
from robust_backend.lifelong.retirement import retire
from robust_backend.proximity.search import JUST_DRIVEN, Proximity
from robust_backend.result import Event, Health, Result, Status
from robust_backend.robust import frames, overrides
from robust_backend.robust.readout import Readout, Stated
from robust_backend.robust.schedule import Schedule
from robust_backend.robust.store.checks import LONGEST
from robust_backend.robust.store.insertion import add_edge
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import CLOSURE, GRAVITY, ODOMETRY, PRIOR, Reason
from robust_backend.solver.jit import direct
from robust_backend.solver.tables import NONE, WORLD

Method = TypeVar("Method", bound=Callable[..., Any])


def _allocates(method: Method) -> Method:
    """A failed allocation leaves the tables half changed, and compiled code trusts them."""

    @wraps(method)
    def guarded(self: Any, *arguments: Any, **options: Any) -> Any:
        if self._out_of_memory:
            raise BackendError("this Backend ran out of memory, and can no longer be used")
        try:
            return method(self, *arguments, **options)
        except MemoryError:
            self._out_of_memory = True
            raise

    return cast(Method, guarded)


class Backend:
    """A pose graph that judges its edges and re-optimises incrementally.

    A pose is (x, y, yaw) or (x, y, z, qx, qy, qz, qw). Information is translation first, then
    rotation in radians. Each `add_` method returns the edge's row in the result. Bad values make
    an edge `invalid`, with a reason; only an argument of the wrong shape or type raises.

    Pass `odometry_scale_known=False` if the odometry's information is right in shape but a guess
    in size. One thread may use a Backend at a time.
    """

    def __init__(
        self, dimension: int = 3, config: Config | None = None, *, odometry_scale_known: bool = True
    ) -> None:
        check_type("dimension", dimension, Real, "2 or 3")
        if dimension not in (2, 3):
            raise InputError(f"dimension must be 2 or 3, not {dimension!r}")
        check_type("config", config, Config | None, "a Config")
        check_type("odometry_scale_known", odometry_scale_known, Integral | np.bool_, "a bool")
        config = config or Config()
        self._out_of_memory = False
        self.dimension = int(dimension)
        self._planar = config.planar and dimension == 3
        self._dof, self._width = (3, 3) if dimension == 2 else (6, 7)
        store = Store(2 if self._planar else self.dimension, config, not odometry_scale_known)
        self._history = History(store, self.dimension)
        self._adopt(Schedule(store), Readout(store, self.dimension))
        self._edges = 0
        self._next_look = coverage.FIRST_LOOK  # the poses at which to look for some to retire
        self._odometry_scale_known = odometry_scale_known

    def _adopt(self, schedule: Schedule, readout: Readout) -> None:
        self._schedule, self._readout, self._retired = schedule, readout, self._history.retired
        self._add_edge = direct(add_edge, schedule.store.tables, 0, 0, 0)
        self._store, self._solver = schedule.store, schedule.store.solver
        self._proximity: Proximity | None = None
        self._rows = {pose_id: row for row, pose_id in enumerate(readout.ids) if row != WORLD}
        incoming = self._store.incoming
        self._staged = tuple(incoming[name] for name in ("measurement", "information", "arm"))

    @property
    def config(self) -> Config:
        return self._store.config

    def __contains__(self, pose_id: object) -> bool:
        return isinstance(pose_id, Real) and (pose_id in self._rows or pose_id in self._retired)

    def __reduce__(self) -> NoReturn:
        raise BackendError(
            "a Backend holds compiled state, and cannot be copied or pickled; "
            "its graph() and snapshot() can"
        )

    def __getstate__(self) -> dict[str, Any]:
        """For the database's checkpoints. It suits only this very code, so users get no pickle."""
        derived = ("_retired", "_add_edge", "_store", "_solver", "_rows", "_staged", "_proximity")
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._adopt(self._schedule, self._readout)

    @_allocates
    def add_pose(self, pose_id: int, pose: ArrayLike) -> None:
        """Start a segment at a guess. The first is the map; others are unplaced until joined."""
        pose_id, point = checked_id(pose_id), shaped(pose, (self._width,), "a pose")
        length = np.linalg.norm(point[3:]) if self.dimension == 3 else 1.0
        if pose_id in self:
            raise InputError(f"pose {pose_id} exists already")
        if not (np.abs(point) <= LONGEST).all() or length < 1e-3:
            raise InputError(f"pose {pose_id} is not finite, or its quaternion has no length")
        point = np.r_[point[:3], point[3:] / length]
        self._rows[pose_id] = self._store.add_segment(
            arrays.to_2d(point) if self._planar else point, pose_id >> ROBOT_SHIFT
        )
        self._readout.ids.append(pose_id)

    def add_odometry(
        self, i: int, j: int, measurement: ArrayLike, information: ArrayLike | None = None
    ) -> int:
        """Add pose `j` as seen from pose `i`, creating whichever is new.

        If both are new, they start a segment where the latest pose is.
        """
        if type(i) is not int or type(j) is not int or (i | j) >> 64:
            i, j = checked_id(i), checked_id(j)
        rows = self._rows
        if i not in rows and j not in rows and i != j and i not in self and j not in self:
            shaped(measurement, (self._width,), "a measurement")
            if information is not None:
                shaped(information, (self._dof, self._dof), "information")
            guess = self.pose(self._readout.ids[-1]) if rows else arrays.identity(self.dimension)
            self.add_pose(i, np.clip(guess, -LONGEST, LONGEST))
        return self._add(ODOMETRY, i, j, measurement, information)

    def add_loop_closure(
        self, i: int, j: int, measurement: ArrayLike, information: ArrayLike | None = None
    ) -> int:
        """Offer pose `j` as seen from pose `i`. It may be false, and lack information."""
        if type(i) is not int or type(j) is not int or (i | j) >> 64:
            i, j = checked_id(i), checked_id(j)
        return self._add(CLOSURE, i, j, measurement, information)

    def add_pose_prior(self, i: int, pose: ArrayLike, information: ArrayLike) -> int:
        """Offer a pose in the world. The information is in that pose's frame, and may lack rank."""
        i, pose = checked_id(i), shaped(pose, (self._width,), "a pose")
        information = shaped(information, (self._dof, self._dof), "information")
        if not self._rows:
            self.add_pose(i, arrays.identity(self.dimension))
        if point := as_position(pose, information):
            return self.add_position_prior(i, *point)
        return self._add(PRIOR, i, i, pose, information)

    def add_position_prior(
        self,
        i: int,
        position: ArrayLike,
        information: ArrayLike,
        *,
        offset: ArrayLike | None = None,
        kind: Kind = Kind.PRIOR,
    ) -> int:
        """Offer the world position of the body's point `offset`. The information may lack rank."""
        i = checked_id(i)
        check_type("kind", kind, Integral, "a Kind")
        if kind not in (Kind.PRIOR, Kind.GNSS):
            raise InputError(f"a position's kind must be PRIOR or GNSS, not {kind!r}")
        side, pose, full = (
            self.dimension,
            arrays.identity(self.dimension),
            np.zeros((self._dof, self._dof)),
        )
        pose[:side] = shaped(position, (side,), "a position")
        full[:side, :side] = shaped(information, (side, side), "a position's information")
        arm = self._staged[2]
        arm[:side] = 0.0 if offset is None else shaped(offset, (side,), "an offset")
        try:
            return self._add(int(kind), i, i, pose, full)
        finally:
            arm[:] = 0.0

    def add_gravity(self, i: int, up: ArrayLike, sigma: float) -> int:
        """Offer the direction of up in the body's frame, good to `sigma` radians."""
        if self.dimension == 2 or self._planar:
            raise InputError("gravity needs dimension 3, without `planar`")
        i, information = checked_id(i), gravity_information(sigma)
        measurement = np.r_[shaped(up, (3,), "up"), 0, 0, 0, 1]
        return self._add(GRAVITY, i, i, measurement, information)

    @_allocates
    def _add(self, kind: int, i: int, j: int, measurement: Any, information: Any) -> int:
        store, rows, retired = self._store, self._rows, self._retired
        new = len(rows) + 1
        unknown = new if kind == ODOMETRY and i != j else NONE if kind else WORLD
        source, target = WORLD if kind > CLOSURE else rows.get(i, unknown), rows.get(j, unknown)
        measurement = shaped(measurement, (self._width,), "a measurement")
        if information is not None:
            information = shaped(information, (self._dof, self._dof), "information")
        row = self._edges + self._history.shift
        if row >= store.edge_room or new >= store.pose_room:
            store.reserve(new + (new in (source, target)), row + 1)
        self._stage(measurement, information)
        self._edges += 1
        if anchored := i in retired or j in retired:
            self._keep_as_stated(row, i, j, measurement, information)
            if self._repeats_folded_edge(kind, row):
                return self._edges - 1
            source, target = anchoring.restate(self._history, store, kind, (i, j), [source, target])
        if self._add_edge(store.tables, source, target, kind):
            if new in (source, target):
                rows[i if source == new else j] = new
                self._readout.ids.append(i if source == new else j)
        elif not anchored:
            self._keep_as_stated(row, i, j, measurement, information)
        return self._edges - 1

    def _stage(self, measurement: np.ndarray, information: np.ndarray | None) -> None:
        """Make these the store's incoming edge."""
        if self._planar:
            measurement = embedding.flatten_poses(measurement)
            information = (
                None if information is None else embedding.flatten_information(information)
            )
        self._staged[0][...] = measurement
        self._staged[1][...] = np.nan if information is None else information

    def _repeats_folded_edge(self, kind: int, row: int) -> bool:
        """If so, it is entered as invalid. An edge of a pose that came since can be no repeat."""
        history, stated = self._history, self._readout.stated[row]
        newest = max(self._rows.get(pose_id, 0) for pose_id in stated.pair)
        if newest >= len(history.kept_serials) or self.config.gate == "none":
            return False
        if (original := history.repeated(kind, stated)) is None:
            return False
        history.repeats[self._edges - 1] = original
        self._add_edge(self._store.tables, NONE, NONE, kind)
        self._store.annotate([row], reason=Reason.REPEAT)
        return True

    def _keep_as_stated(
        self, row: int, i: int, j: int, measurement: np.ndarray, information: np.ndarray | None
    ) -> None:
        matrix = np.full((self._dof, self._dof), np.nan if information is None else information)
        offset = self._staged[2][: self.dimension].copy()
        self._readout.stated[row] = Stated((i, j), measurement.copy(), matrix, offset)

    @_allocates
    def replace(
        self, row: int, measurement: ArrayLike, information: ArrayLike | None = None
    ) -> None:
        """Change an edge, odometry included, and judge it again. An operator's verdict stands.

        The values are those of the `add_` method of its kind, such as a position, or up and sigma.
        Without `information`, the edge keeps its own. Bad values raise, and change nothing.
        """
        row, history = self._checked_row(row), self._history
        self._schedule.update()
        kind, old = whole.stated_edge(history, self._readout, row)
        new = revised(old, kind, measurement, information)
        ends = [self._rows.get(pose_id, WORLD) for pose_id in new.pair]
        self._stage(new.measurement, new.information)
        self._staged[2][: self.dimension] = new.offset
        try:
            done = replacement.replace(history, self._schedule, self._readout, row, kind, new, ends)
        finally:
            self._staged[2][:] = 0.0
        if not done:
            self._start_over(self.config, {}, {row: new})

    @_allocates
    def trust(self, row: int) -> None:
        """Accept an edge at full weight, beyond review."""
        self._override(self._checked_row(row), trusted=True)

    @_allocates
    def veto(self, row: int) -> None:
        """Reject an edge, beyond review. Odometry cannot be vetoed."""
        self._override(self._checked_row(row), trusted=False)

    def _override(self, row: int, trusted: bool) -> None:
        row = self._history.original(row)
        if (place := self._history.row_in_store(row)) is not None:
            (overrides.trust if trusted else overrides.veto)(self._schedule, place)
        elif not relabel(self._history, row, trusted):
            self._start_over(self.config, {row: trusted}, {})

    @_allocates
    def configure(self, config: Config) -> None:
        """Change the settings. A new gate judges every edge again, at the next update."""
        check_type("config", config, Config, "a Config")
        if config.planar != self.config.planar:
            raise InputError("planar is fixed at the start")
        if self._retired and overrides.judges_anew(self.config, config):
            self._start_over(config, {}, {})
        else:
            overrides.configure(self._schedule, config)

    def _start_over(
        self, config: Config, verdicts: dict[int, bool], edges: dict[int, Stated]
    ) -> None:
        """Add every edge again, as what retired poses knew cannot be taken apart."""
        graph, told = self.graph(), whole.told(self._history, self._readout)
        assert graph.overrides is not None and graph.offsets is not None
        for row, stated in edges.items():
            graph.measurements[row], graph.information[row] = stated[1:3]
        marked = np.flatnonzero(graph.overrides).tolist()
        verdicts = {row: bool(graph.overrides[row] > 0) for row in marked} | verdicts
        roots = self._solver.segments["root"].tolist()
        guesses = self._readout.lifted(self._store.tracks["reckoned"][roots])
        waiting = {self._readout.ids[root]: guess for root, guess in zip(roots, guesses)}
        valid = self.snapshot().status_codes != Status.INVALID
        new = Backend(self.dimension, config, odometry_scale_known=self._odometry_scale_known)
        for row, kind in enumerate(graph.kinds.tolist()):
            i, j = graph.pairs[row].tolist()
            while valid[row] and (i in waiting or j in waiting):
                first = next(iter(waiting))
                guess = waiting.pop(first)
                if first not in new:  # as it is, if the odometry to it has been made valid
                    new.add_pose(first, guess)
            new._staged[2][: self.dimension] = graph.offsets[row]
            new._add(kind, i, j, graph.measurements[row], graph.information[row])
            new._staged[2][:] = 0.0
            if row in verdicts:
                new._override(row, verdicts[row])
            new.update()
        for first, guess in waiting.items():
            if first not in new:
                new.add_pose(first, guess)
        whole.mark_told(new._history, new._readout, told)
        vars(self).update(vars(new))

    @_allocates
    def update(self) -> None:
        """Judge what is new, review a little of what is old, and re-optimise incrementally."""
        self._schedule.update()
        if len(self._rows) >= self._next_look:
            if self.config.retire_poses and coverage.is_worthwhile(self._store):
                self._adopt(*retire(self._history, self._schedule, self._readout))
            self._next_look = coverage.next_look(len(self._rows))

    @_allocates
    def pose(self, pose_id: int) -> np.ndarray:
        """The current estimate."""
        row, offset = self._anchor(pose_id)
        pose = self._solver.estimate(row)
        if offset is not None:
            pose = np.array(group.compose(pose.tolist(), offset.tolist()))
        return arrays.to_3d(pose) if self._planar else pose

    def covariance(self, pose_id: int) -> np.ndarray:
        """The pose's marginal in its own frame, under the present weights and the learned noise."""
        return self.joint_covariance(pose_id)

    @_allocates
    def joint_covariance(self, *pose_ids: int) -> np.ndarray:
        """The joint marginal of some poses, a block for each."""
        if not pose_ids:
            raise InputError("name at least one pose")
        rows = [self._anchor(pose_id)[0] for pose_id in pose_ids]
        covariance = self._solver.pose_covariance(rows)
        if self._retired:
            covariance = whole.covariance(self._history, self._store, pose_ids, rows, covariance)
        return self._lifted(covariance)

    @_allocates
    def predict(self, i: int, j: int) -> tuple[np.ndarray, np.ndarray]:
        """Pose `j` as seen from pose `i`, and its covariance on `j`'s axes."""
        solver, rows = self._solver, [self._anchor(pose_id)[0] for pose_id in (i, j)]
        if len({*solver.segments["frame"][solver.poses["segment"][rows]].tolist()}) > 1:
            raise InputError(f"nothing ties poses {i} and {j} together yet: one is unplaced")
        covariance = solver.relative_covariances(*np.array(rows)[:, None])[0]
        if self._retired:
            covariance = whole.relative_covariance(
                self._history, self._store, (i, j), rows, covariance
            )
        pose = np.array(group.between(self.pose(i).tolist(), self.pose(j).tolist()))
        return pose, self._lifted(covariance)

    def _lifted(self, covariance: np.ndarray) -> np.ndarray:
        return embedding.lift_matrices(covariance, embedding.FLAT) if self._planar else covariance

    @_allocates
    def candidates(self, pose_id: int, reach: float) -> list[int]:
        """Older poses that may lie within `reach` metres of this one, given the drift between them.

        The likeliest come first: at most ten, a few for each place, and none from the stretch just
        driven. An unplaced pose has none.
        """
        if type(reach) is not float:
            check_type("reach", reach, Real, "a number of metres")
        if not 0 < reach <= LONGEST:
            raise InputError(f"reach must be above 0 and at most {LONGEST:g} metres, not {reach}")
        (row, offset), before = self._anchor(pose_id), NONE
        if offset is not None:
            reach += np.linalg.norm(offset[: self._solver.dimension])
            serial = self._retired[pose_id] - JUST_DRIVEN
            before = int(self._history.kept_serials.searchsorted(serial))
        if self._proximity is None:
            self._proximity = Proximity(self._store)
        ids = self._readout.ids
        return [ids[each] for each in self._proximity.candidates(row, float(reach), before)]

    @_allocates
    def placed(self, pose_id: int) -> bool:
        """Is the pose tied to the map, by odometry, closures or absolute references?"""
        segment = self._solver.poses["segment"][self._anchor(pose_id)[0]]
        return bool(frames.placed(self._store)[segment])

    @_allocates
    def events(self) -> list[Event]:
        """The verdicts made or changed since the last call. Plain odometry gives none."""
        return (
            whole.events(self._history, self._readout) if self._retired else self._readout.events()
        )

    @_allocates
    def health(self) -> Health:
        return (
            whole.health(self._history, self._readout) if self._retired else self._readout.health()
        )

    @_allocates
    def snapshot(self) -> Result:
        """The live state, with no further review or solving."""
        return self._result(converged=False)

    @_allocates
    def result(self) -> Result:
        """Review every verdict and converge. Adding may go on afterwards."""
        if replacement.is_outdated(self._history, self._store):
            self._start_over(self.config, {}, {})
        result = self._result(self._schedule.finish() if self._rows else True)
        if not self._retired and second_opinion.is_needed(self._store, result):
            default = solve(self.graph(), Config(planar=self.config.planar))
            return second_opinion.added(self._store, result, default)
        return result

    def _result(self, converged: bool) -> Result:
        result = self._readout.result(converged, self._schedule.rivals)
        return whole.result(self._history, self._readout, result) if self._retired else result

    @_allocates
    def graph(self) -> Graph:
        """All that was added, with the current poses as its vertices."""
        graph = (
            whole.graph(self._history, self._readout) if self._retired else self._readout.graph()
        )
        return dataclasses.replace(graph, odometry_scale_known=self._odometry_scale_known)

    def _anchor(self, pose_id: int) -> tuple[int, np.ndarray | None]:
        """A pose's row in the solver or, if it is retired, its anchor's and its offset."""
        try:
            row = self._rows.get(pose_id)
            return self._history.anchor(pose_id)[:2] if row is None else (row, None)
        except (KeyError, TypeError):
            raise InputError(f"there is no pose {pose_id!r}") from None

    def _checked_row(self, row: int) -> int:
        check_type("a row", row, Integral, "a whole number")
        if not 0 <= row < self._edges:
            raise InputError(f"there is no edge in row {row}")
        return int(row)
