"""Compiling ahead of time, so that no update ever waits for the compiler."""

from __future__ import annotations

import numpy as np

from robust_backend.config import Config
from robust_backend.geometry import arrays
from robust_backend.robust import checks, gate, support
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.tables import ACCEPTED, CLOSURE, ODOMETRY, Reason


def compile_all(dimension: int) -> None:
    """Make each compiled call once, on a graph of two poses."""
    ledger = Ledger(dimension, Config())
    solver = ledger.solver
    pose, information, row = arrays.identity(dimension), np.eye(solver.dof), np.array([1])
    ledger.add_segment(pose)
    court = ledger.court
    ends, kinds = np.array([[1, 2]]), np.array([ODOMETRY], np.uint8)
    checks.add_edges(
        court, ends, kinds, pose[None], information[None], np.zeros((1, 3)), np.ones(3, bool), 0, 1
    )
    checks.add_edge(court, 1, 2, CLOSURE)
    gate.judge(court, True)
    ledger.rule(row, ACCEPTED, Reason.TAKEN)
    solver.set_weights(row, 1.0)
    ledger.solve()
    solver.stay(solver.estimates())
    solver.evaluate()
    solver.leverages(row)
    solver.linear_errors(row)
    solver.pose_covariance([2])
    ledger.test(1)
    ledger.audit_all()
    ledger.relearn_noise()
    support.find_witnesses(court, 1, 1, np.zeros((1, 3)))
