"""Compiling ahead of time, so that no update ever waits for the compiler."""

from __future__ import annotations

import numpy as np

from robust_backend.config import Config
from robust_backend.geometry import arrays
from robust_backend.robust import bias, gate, noise, offsets, revisits
from robust_backend.robust.offsets import Fit
from robust_backend.robust.search import Search
from robust_backend.robust.skeleton import excluded_clusters
from robust_backend.robust.store import insertion, overwriting
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import CLOSURE, ODOMETRY, REJECTED, Reason
from robust_backend.solver.chordal import start_chordal


def compile_all(dimension: int) -> None:
    """Make each compiled call once, on a graph of three poses."""
    store = Store(dimension, Config())
    store.reserve(0, store.edge_room + 1)
    solver, rows = store.solver, np.array([2])
    store.add_segment(arrays.identity(dimension), 0)
    steps = np.tile(arrays.exp(np.eye(solver.dof)[0]), (3, 1))
    information = np.tile(np.eye(solver.dof), (3, 1, 1))
    ends, kinds = (
        np.array([[1, 2], [2, 3], [1, 3]]),
        np.array([ODOMETRY, ODOMETRY, CLOSURE], np.uint8),
    )
    columns = kinds, steps, information, np.zeros((3, 3)), np.ones(4, bool)
    insertion.add_edges(store.tables, ends, *columns, 0, 3)
    insertion.add_edge(store.tables, 1, 1, CLOSURE)
    gate.judge(store.tables, True)
    store.set_verdicts(rows, REJECTED, Reason.MISFIT)
    store.dead_reckon()
    search = Search(store)
    search.evaluate()
    search.grow()
    excluded_clusters(store)
    solver.residuals(rows)
    offsets.gains(*Fit.of(store).of_edges(rows), np.ones((1, solver.dof)))
    list(bias.proposals(store))
    list(noise.proposals(Fit.of(store)))
    revisits.log_crowding(store, solver.estimates())
    store.set_weights(rows, np.zeros(1))
    solver.pose_covariance([2])
    solver.relative_covariances(rows - 1, rows)
    store.incoming["measurement"], store.incoming["information"] = steps[0], information[0]
    overwriting.overwrite(store, 0, overwriting.checked(store, ODOMETRY, creates=True))
    overwriting.measure_route(store)
    start_chordal(solver)
