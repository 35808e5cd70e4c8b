"""The poses and edges that have left the solver, and how those that have not are numbered."""

from __future__ import annotations

from pickle import PickleBuffer

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.result import Status
from robust_backend.robust.readout import Stated
from robust_backend.robust.reasons import FIELDS
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ROBOTS

SUMMARY = -1  # in place of the caller's row, for an edge that the caller did not add


class Table:
    """Records that grow in place. It cannot grow while a view of `rows` exists."""

    def __init__(self, fields: list[tuple]) -> None:
        self.dtype, self.data = np.dtype(fields), bytearray()

    def __getstate__(self) -> dict:
        return vars(self) | {"data": PickleBuffer(self.data)}  # which spares a copy

    def __len__(self) -> int:
        return len(self.data) // self.dtype.itemsize

    @property
    def rows(self) -> np.ndarray:
        return np.frombuffer(self.data, self.dtype)

    def grow(self, count: int) -> None:
        self.data += bytes((count - len(self)) * self.dtype.itemsize)


class History:
    """A pose has a serial number, and an edge the caller's row. Both count in order of arrival.

    The tables reach up to the last retirement. The record of an edge that is still in the store is
    blank, and such a pose is its own anchor.
    """

    def __init__(self, store: Store, dimension: int) -> None:
        width, dof = store.solver.width, 3 * dimension - 3
        self.poses = Table(
            [
                ("id", "u8"),
                ("offset", "f8", width),  # from its anchor
                ("reckoned", "f8", width),
                ("anchor", "i4"),
                ("segment", "i4"),
                ("variances", "f4", 2),  # of the offset, for an axis of translation and rotation
                ("inherited", "f4", 2),  # the same, from the retired poses that it was tied to
            ]
        )
        self.edges = Table(
            [
                ("pair", "u8", 2),
                ("measurement", "f8", 4 * dimension - 5),
                ("information", "f8", dof * (dof + 1) // 2),  # the upper triangle
                ("offset", "f8", dimension),
                ("weight", "f8"),
                ("stated_chi2", "f8"),
                *((name, store.verdicts.dtype[name]) for name in FIELDS),
                ("status", "u1"),
                ("told", "u1"),
                ("folded", "?"),
            ]
        )
        self.invalid: dict[int, np.ndarray] = {}  # the whole information of such edges
        self.repeats: dict[int, int] = {}  # the folded edge that each such edge repeats
        self.retired: dict[int, int] = {}  # the serial number for each id
        self.inherited = np.zeros((ROBOTS, 2))  # by each robot's newest poses
        self.tie_variances = np.zeros(2)  # typical of a retired pose's offset
        self.statuses = np.zeros(len(Status), int)  # of the folded edges but odometry
        self.slips = 0
        self.unapplied = 0.0  # the chi-square of the changes to folded edges, which the map lacks
        self.first_untold = 0
        # By the store's rows, as far as it reached at the last retirement.
        self.kept_serials, self.kept_rows = np.zeros(0, int), np.zeros(0, int)
        self.shift = 0  # from the caller's row to the store's, for the edges that came since
        self.permanent = np.zeros(0, bool)  # do retired poses or summaries hang from it?

    def __getstate__(self) -> dict:
        return vars(self) | {"retired": None}

    def __setstate__(self, state: dict) -> None:
        poses = state["poses"].rows
        serials = np.flatnonzero(poses["anchor"] != np.arange(len(poses)))
        vars(self).update(state, retired=dict(zip(poses["id"][serials].tolist(), serials.tolist())))

    def serials(self, store: Store) -> np.ndarray:
        """For each of the store's poses."""
        newer = np.arange(len(store.tracks) - len(self.kept_serials))
        return np.r_[self.kept_serials, len(self.poses) + newer]

    def rows(self, store: Store) -> np.ndarray:
        """The caller's row for each of the store's edges, or SUMMARY."""
        newer = np.arange(len(store.verdicts) - len(self.kept_rows))
        return np.r_[self.kept_rows, len(self.edges) + newer]

    def original(self, row: int) -> int:
        """The edge that a row stands for: itself, or the one that it repeats."""
        if (
            row < len(self.edges)
            and self.edges.rows["other"][row] >= 0
            and self.edges.rows["folded"][row]
        ):
            return int(self.edges.rows["other"][row])
        return self.repeats.get(row, row)

    def row_in_store(self, row: int) -> int | None:
        """None for an edge that has been folded."""
        if row >= len(self.edges):
            return row + self.shift
        places = np.flatnonzero(self.kept_rows == row)
        return int(places[0]) if len(places) else None

    def serial(self, pose_id: int) -> int:
        """Of a pose from before the last retirement."""
        if pose_id in self.retired:
            return self.retired[pose_id]
        kept = self.kept_serials[1:]
        return int(kept[self.poses.rows["id"][kept] == np.uint64(pose_id)][0])

    def anchor(self, pose_id: int) -> tuple[int, np.ndarray, np.ndarray]:
        """Of a retired pose: its anchor's row in the store, its offset and their variances."""
        pose = self.poses.rows[self.retired[pose_id]]
        row = int(self.kept_serials.searchsorted(pose["anchor"]))
        return row, pose["offset"].copy(), pose["variances"].astype(float)

    def unsolved_variances(self, pose_id: int, robot: int) -> np.ndarray:
        """What a pose's variances have beyond those that the solver gives it, or its anchor."""
        # Passes may share the errors of their ties, here and at the pose that sets the frame.
        own, inherited = 2 * self.tie_variances, self.inherited[robot]
        if pose_id in self.retired:
            pose = self.poses.rows[self.retired[pose_id]]
            own, inherited = own + pose["variances"], np.maximum(inherited, pose["inherited"])
        return own + inherited

    def repeated(self, kind: int, stated: Stated) -> int | None:
        """The folded edge that says exactly the same, if any."""
        edges, pair = self.edges.rows, np.array(stated.pair, np.uint64)
        rows = np.flatnonzero((edges["pair"][:, 0] == pair[0]) | (edges["pair"][:, 0] == pair[1]))
        for row in rows[(edges["kind"][rows] == kind) & (edges["status"][rows] != Status.INVALID)]:
            same, theirs = (edges["pair"][row] == pair).all(), edges["measurement"][row]
            if edges["folded"][row] and (same or (edges["pair"][row] == pair[::-1]).all()):
                error = arrays.between(
                    theirs if same else arrays.inverse(theirs), stated.measurement
                )
                if np.abs(arrays.log(error)).max() < 1e-11:
                    return int(row)
        return None
