"""Arguments of the wrong type, copies, and a failed allocation."""

import copy
import pickle
from contextlib import suppress

import numpy as np
import pytest

from robust_backend import (
    Backend,
    BackendError,
    Config,
    InputError,
    Kernel,
    Kind,
    read_graph,
    solve,
    write_graph,
)
from robust_backend.solver import solver

STEP, INFORMATION = (1, 0, 0, 0, 0, 0, 1), 100 * np.eye(6)
WRONG = ("text", [[1], 2], {"a": 1}, object(), 1j, np.ones((2, 2, 2)), len)
DOUBTFUL = (None, 1.5, -1, 2**70, True, b"1", (), Config())


def small_backend():
    backend = Backend()
    for k in range(3):
        backend.add_odometry(k, k + 1, STEP, INFORMATION)
    backend.add_loop_closure(0, 2, (2, *STEP[1:]), INFORMATION)
    backend.update()
    return backend


def calls(backend, file):
    """Each function with good arguments."""
    edge = {"measurement": STEP, "information": INFORMATION}
    point = {"position": (1, 0, 0), "information": np.eye(3), "offset": (0, 0, 0)}
    return [
        (Backend, {"dimension": 3, "config": Config(), "odometry_scale_known": True}),
        (backend.add_pose, {"pose_id": 9, "pose": STEP}),
        (backend.add_odometry, {"i": 3, "j": 4, **edge}),
        (backend.add_loop_closure, {"i": 1, "j": 2, **edge}),
        (backend.add_pose_prior, {"i": 1, "pose": STEP, "information": INFORMATION}),
        (backend.add_position_prior, {"i": 1, **point, "kind": Kind.GNSS}),
        (backend.add_gravity, {"i": 1, "up": (0, 0, 1), "sigma": 0.1}),
        (backend.configure, {"config": Config()}),
        *((each, {"row": 3}) for each in (backend.trust, backend.veto)),
        *((each, {"pose_id": 1}) for each in (backend.pose, backend.covariance, backend.placed)),
        (write_graph, {"graph": backend.graph(), "path": file, "result": backend.snapshot()}),
        (read_graph, {"paths": file, "format": "g2o"}),
        (solve, {"graph": backend.graph(), "config": Config(), "online": False}),
        (Kernel, {"name": "huber", "scale": 2.0}),
        (Config, {"gate": "none", "confidence": 0.9, "planar": False}),
    ]


@pytest.mark.parametrize("value", WRONG, ids=lambda value: type(value).__name__)
def test_an_argument_of_the_wrong_type_is_an_input_error_and_changes_nothing(tmp_path, value):
    backend = small_backend()
    before = backend.health()
    for function, good in calls(backend, tmp_path / "a.g2o"):
        for name in good.keys() - ({"path"} if isinstance(value, str) else set()):
            with pytest.raises(InputError):
                function(**{**good, name: value})
    assert value not in backend
    assert backend.health() == before


@pytest.mark.parametrize("value", DOUBTFUL, ids=lambda value: repr(value)[:12])
def test_any_other_argument_works_or_is_an_input_error(tmp_path, value):
    backend = small_backend()
    for function, good in calls(backend, tmp_path / "a.g2o"):
        for name in good:
            with suppress(InputError):
                function(**{**good, name: value})
    assert np.isfinite(backend.result().poses).all()


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
def test_all_but_a_backend_can_be_copied_and_pickled(clone):
    backend = small_backend()
    with pytest.raises(BackendError, match="cannot be copied or pickled"):
        clone(backend)
    for value in (backend.config, backend.health(), backend.events()):
        assert clone(value) == value
    result, graph = backend.result(), backend.graph()
    assert (clone(result).status, clone(result).reasons) == (result.status, result.reasons)
    assert (clone(result).poses == result.poses).all()
    assert (clone(graph).measurements == graph.measurements).all()


def test_a_backend_that_ran_out_of_memory_refuses_further_use(monkeypatch):
    def fail(*_):
        raise MemoryError

    backend = small_backend()
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(solver, "grown", fail)
        for k in range(3, 100_000):
            backend.add_odometry(k, k + 1, STEP, INFORMATION)
    for call in (backend.update, backend.result, lambda: backend.add_odometry(0, 1, STEP)):
        with pytest.raises(BackendError, match="ran out of memory"):
            call()
