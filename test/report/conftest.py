"""A small result with every kind of verdict, and a way to write its folder."""

from argparse import Namespace

import numpy as np
import pytest

from robust_backend import Graph, Kind, Noise, Result, Status
from robust_backend.cli.output import deliver
from robust_backend.geometry import arrays

FIRST_ID = 97 << 56
CLOSURES = [  # from, to, status, weight, chi-square, reason
    (0, 39, Status.ACCEPTED, 1.0, 2.0, "fits"),
    (9, 30, Status.REJECTED, 0.0, 9000.0, "12 m off"),
    (2, 12, Status.REJECTED, 0.0, 800.0, "3 m off"),
    (10, 25, Status.PENDING, 0.0, 70.0, "waits for support"),
    (1, 38, Status.ACCEPTED, 0.25, 60.0, "strained"),
    (5, 777, Status.INVALID, 0.0, np.nan, "unknown pose"),
]


@pytest.fixture(scope="session")
def circle():
    """Forty poses on a climbing circle: a graph, and a result written out for it."""
    step = arrays.exp(np.array([1, 0, 0.05, 0, 0, 2 * np.pi / 40]))
    poses = arrays.accumulate(np.tile(step, (40, 1)))
    edges = [(k, k + 1, Status.ACCEPTED, 1.0, 1.0, "odometry") for k in range(39)] + CLOSURES
    start, end, status, weights, chi2, reasons = zip(*edges)
    pairs = np.c_[start, end].astype(np.uint64) + np.uint64(FIRST_ID)
    kinds = np.repeat([Kind.ODOMETRY, Kind.CLOSURE], [39, len(CLOSURES)]).astype(np.uint8)
    count = len(edges)
    graph = Graph(3, pairs, np.tile(step, (count, 1)), np.tile(np.eye(6), (count, 1, 1)), kinds)
    result = Result(
        dimension=3,
        ids=np.arange(40, dtype=np.uint64) + np.uint64(FIRST_ID),
        poses=poses,
        dead_reckoning=poses * [1.1, 1.1, 1, 1, 1, 1, 1],
        segments=np.zeros(40, int),
        placed=np.ones(40, bool),
        pairs=pairs,
        kinds=kinds,
        status_codes=np.array(status, np.uint8),
        weights=np.array(weights),
        chi2=np.array(chi2),
        reasons=list(reasons),
        noise=Noise(0.5, 4.0, 20),
        converged=True,
        update_seconds=np.linspace(1e-3, 2e-3, 40),
    )
    return graph, result


@pytest.fixture
def write_folder(tmp_path):
    def write(graph, result, title="circle", truth=None, **more):
        deliver(Namespace(out=tmp_path / "out", truth=truth), result, graph, title=title, **more)
        return tmp_path / "out"

    return write
