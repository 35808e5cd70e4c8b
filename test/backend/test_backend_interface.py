"""What `Backend` promises of ids, bad input, and changing its mind."""

from dataclasses import replace

import numpy as np
import pytest

from robust_backend import Backend, Config, InputError, solve
from robust_backend.geometry import arrays
from robust_backend.simulation import Scenario, scattered, simulate, slipped

STEP, SHARP = (1, 0, 0, 0, 0, 0, 1), 1e4 * np.eye(6)


def line(poses=5, config=None):
    backend = Backend(3, config)
    for pose in range(poses - 1):
        backend.add_odometry(pose, pose + 1, STEP, SHARP)
    return backend


def changed(matrix, index, value):
    matrix = np.array(matrix, float)
    matrix[index] = value
    return matrix


@pytest.mark.parametrize(
    ("edge", "cause"),
    [
        ((0, 1, changed(STEP, 0, np.nan), SHARP), "NaN"),
        ((0, 1, changed(STEP, 0, 1e300), SHARP), "exceeds"),
        ((0, 1, changed(STEP, 6, 0), SHARP), "no length"),
        ((0, 1, STEP, changed(SHARP, (0, 0), np.inf)), "infinity"),
        ((0, 1, STEP, changed(SHARP, (0, 1), 500)), "not symmetric"),
        ((0, 1, STEP, changed(SHARP, (2, 2), -1)), "not positive definite"),
        ((0, 1, STEP, 0 * SHARP), "not positive definite"),
        ((0, 99, STEP, SHARP), "unknown pose"),
        ((2, 2, STEP, SHARP), "same pose"),
    ],
)
def test_a_bad_closure_is_recorded_with_its_cause_and_changes_nothing(edge, cause):
    backend = line()
    row = backend.add_loop_closure(*edge)
    result = backend.result()
    assert (result.status[row], result.weights[row]) == ("invalid", 0)
    assert cause in result.reasons[row]
    assert result.pairs[row].tolist() == list(edge[:2])
    assert result.poses[:, 0] == pytest.approx(range(5))


def test_odometry_with_a_wrong_covariance_keeps_the_chain():
    backend = line()
    row = backend.add_odometry(4, 5, STEP, -SHARP)
    result = backend.result()
    assert "unusable information" in result.reasons[row]
    assert result.poses[5, 0] == pytest.approx(5)


@pytest.mark.parametrize(
    "edge", [(-1, 0, STEP), (0, 2**64, STEP), (0.5, 1, STEP), (0, 1, STEP[:3]), (0, 1, "text")]
)
def test_arguments_of_the_wrong_kind_raise_and_add_nothing(edge):
    backend = line()
    with pytest.raises(InputError):
        backend.add_odometry(*edge, SHARP)
    assert (backend.health().poses, backend.health().edges) == (5, 4)


def test_ids_are_any_64_bit_integers_and_the_first_is_the_origin():
    backend, ids = Backend(3), [2**64 - 1, 7, 2**63]
    backend.add_odometry(ids[0], ids[1], STEP, SHARP)
    backend.add_odometry(ids[2], ids[1], arrays.inverse(np.array(STEP, float)), SHARP)
    result = backend.result()
    assert result.ids.tolist() == sorted(ids)
    assert result.poses[:, 0] == pytest.approx([1, 2, 0])


def test_an_empty_backend_has_an_empty_result():
    backend = Backend(2)
    backend.update()
    assert backend.result().poses.shape == (0, 3)


def fed(graph, backend, rows):
    for row in rows:
        add = backend.add_loop_closure if graph.kinds[row] else backend.add_odometry
        add(*graph.pairs[row], graph.measurements[row], graph.information[row])
        backend.update()
    return backend


@pytest.fixture(scope="module")
def world():
    return scattered(simulate(Scenario("corridors", 2, 400), 3), 0.3, 3)


def test_an_update_after_each_edge_is_what_solve_does_online(world):
    graph = world.graph
    result = fed(graph, Backend(2), range(len(graph.pairs))).result()
    assert result.poses == pytest.approx(solve(graph, online=True).poses, abs=1e-9)


def test_adding_goes_on_after_a_result(world):
    graph, count = world.graph, len(world.edges)
    backend = fed(graph, Backend(2), range(count // 2))
    backend.result()
    result = fed(graph, backend, range(count // 2, count)).result()
    assert result.poses == pytest.approx(solve(graph).poses, abs=0.02)


def test_a_new_gate_judges_everything_again(world):
    graph = world.graph
    backend = fed(graph, Backend(2, Config(gate="chi_square")), range(len(graph.pairs)))
    backend.configure(Config(gate="none", kernel="none"))
    assert (backend.result().weights == 1).all()
    backend.configure(Config())
    assert backend.result().poses == pytest.approx(solve(graph).poses, abs=0.05)


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("gate", ["evidence", "chi_square", "none"])
def test_no_input_makes_the_estimate_infinite(dimension, seed, gate):
    rng, dof = np.random.default_rng(seed), 3 * dimension - 3
    backend = Backend(dimension, Config(gate=gate))
    for pose in range(60):
        for add, ends in (
            (backend.add_odometry, (pose + (rng.random() < 0.05) * 1000, pose + 1)),
            (backend.add_loop_closure, rng.integers(0, pose + 2, 2)),
        ):
            motion = arrays.exp(rng.normal(size=dof) * 10.0 ** rng.integers(-6, 4))
            add(*ends, motion, np.diag(10.0 ** rng.uniform(-12, 14, dof)))
            backend.update()
    result = backend.result()
    assert np.isfinite(result.poses).all()
    assert np.isfinite(backend.covariance(30)).all()
    assert ((result.weights >= 0) & (result.weights <= 1)).all()
    assert (result.weights[result.status_codes != 0] == 0).all()


def test_least_squares_after_the_default_gate_keeps_no_slip_and_no_learned_noise():
    graph = slipped(simulate(Scenario("corridors", 2, 800, closure_rate=1), 1), 23, 1).graph
    backend = fed(graph, Backend(2, odometry_scale_known=False), range(len(graph.pairs)))
    assert backend.health().slipped == 1
    assert not backend.graph().odometry_scale_known
    plain = Config(gate="none", kernel="none")
    backend.configure(plain)
    assert backend.result().chi2.sum() == pytest.approx(solve(graph, plain).chi2.sum(), rel=1e-4)


def test_an_empty_backend_takes_new_settings_and_a_first_prior():
    backend = Backend(2)
    backend.configure(Config(gate="none"))
    backend.add_pose_prior(5, (3, 4, 0), np.eye(3))
    backend.add_odometry(5, 6, (1, 0, 0), np.eye(3))
    assert backend.result().poses[1] == pytest.approx([4, 4, 0], abs=1e-4)


@pytest.mark.parametrize("name", ["measurements", "information", "kinds"])
def test_a_graph_with_a_misshapen_column_is_refused(world, name):
    column = getattr(world.graph, name)[..., :2]
    with pytest.raises(InputError, match=name):
        solve(replace(world.graph, **{name: column}))


def test_a_segment_can_start_after_a_pose_beyond_the_largest_input():
    backend = Backend(2)
    for pose in (0, 1, 10):
        backend.add_odometry(pose, pose + 1, (9e8, 0, 0), np.eye(3))
    assert backend.pose(11) - backend.pose(10) == pytest.approx([9e8, 0, 0])
