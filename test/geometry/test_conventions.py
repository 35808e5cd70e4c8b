"""Each conversion must leave the cost of a small error as its own convention computes it."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from robust_backend.geometry import conventions
from robust_backend.geometry.conventions import Condition, repair

SEEDS = range(10)


def random_matrix(random, size):
    root = random.normal(size=(size, size))
    return root @ root.T + np.eye(size)


def disturbed(seed):
    """Euler coordinates of a pose, the pose, our residual, and the pose that has that residual."""
    random = np.random.default_rng(seed)
    euler = random.uniform(-1.2, 1.2, 6)
    residual = 1e-6 * random.normal(size=6)
    turn = Rotation.from_euler("xyz", euler[3:])
    position = euler[:3] + turn.apply(residual[:3])
    return euler, turn, residual, position, turn * Rotation.from_rotvec(residual[3:])


def cost(error, information):
    return pytest.approx(error @ information @ error, rel=1e-4, abs=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_g2o_weighs_the_vector_part_of_a_quaternion(seed):
    theirs = random_matrix(np.random.default_rng(seed), 6)
    residual = disturbed(seed)[2]
    error = np.r_[residual[:3], Rotation.from_rotvec(residual[3:]).as_quat()[:3]]
    ours = conventions.information_from_g2o(theirs[np.triu_indices(6)])
    assert residual @ ours @ residual == cost(error, theirs)
    np.testing.assert_array_equal(conventions.information_to_g2o(ours), theirs[np.triu_indices(6)])


@pytest.mark.parametrize("seed", SEEDS)
def test_toro_and_isam_weigh_differences_of_euler_coordinates(seed):
    theirs = random_matrix(np.random.default_rng(seed), 6)
    euler, turn, residual, position, rotation = disturbed(seed)
    error = np.r_[position, rotation.as_euler("xyz")] - euler
    pose = conventions.poses_from_euler(euler)
    np.testing.assert_allclose(conventions.rotation_matrices(pose), turn.as_matrix(), atol=1e-12)
    upper = np.triu_indices(6)
    for ours in (
        conventions.information_from_toro(theirs[upper], pose),
        conventions.information_from_isam(np.linalg.cholesky(theirs).T[upper], pose),
    ):
        assert residual @ ours @ residual == cost(error, theirs)


def test_planar_toro_order_and_axes():
    ours = conventions.information_from_toro([10, 1, 20, 30, 2, 3], [5, 5, np.pi / 2])
    np.testing.assert_allclose(ours, [[20, -1, 3], [-1, 10, -2], [3, -2, 30]], atol=1e-12)


def test_euler_information_is_finite_at_gimbal_lock():
    pose = conventions.poses_from_euler([0, 0, 0, 0.3, np.pi / 2, 0.1])
    ours = conventions.information_from_toro(np.eye(6)[np.triu_indices(6)], pose)
    assert np.linalg.eigvalsh(ours).min() > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_ros_covariance_is_on_the_fixed_axes_of_the_parent(seed):
    theirs = random_matrix(np.random.default_rng(seed), 6)
    euler, turn, residual, position, rotation = disturbed(seed)
    error = np.r_[position - euler[:3], (rotation * turn.inv()).as_rotvec()]
    pose = np.r_[euler[:3], turn.as_quat()]
    ours = conventions.covariance_from_ros(theirs.ravel(), pose)
    assert residual @ np.linalg.inv(ours) @ residual == cost(error, np.linalg.inv(theirs))
    np.testing.assert_allclose(conventions.covariance_to_ros(ours, pose), theirs, atol=1e-12)


def test_planar_ros_covariance_keeps_x_y_and_yaw():
    pose = [0, 0, np.pi / 2]
    ours = conventions.covariance_from_ros(np.diag([1, 2, 1e12, 1e12, 1e12, 3]), pose)
    np.testing.assert_allclose(ours, np.diag([2, 1, 3]), atol=1e-12)
    back = conventions.covariance_to_ros(ours, pose)
    np.testing.assert_allclose(back, np.diag([1, 2, 0, 0, 0, 3]), atol=1e-12)


def test_rotation_first_swaps_the_blocks():
    swapped = conventions.swap_rotation_first(np.diag([1, 2, 3, 4, 5, 6]))
    np.testing.assert_array_equal(swapped, np.diag([4, 5, 6, 1, 2, 3]))


@pytest.mark.parametrize("size", [3, 6])
def test_repair_gives_a_definite_matrix_with_the_same_diagonal_and_is_idempotent(size):
    random = np.random.default_rng(size)
    scale = 10 ** random.uniform(-4, 4, (500, size))
    broken = random.uniform(-1.2, 1.2, (500, size, size))
    broken[:, range(size), range(size)] = 1
    broken *= scale[:, :, None] * scale[:, None, :]
    repaired, conditions = repair(broken)
    assert (conditions == Condition.REPAIRED).all()
    np.linalg.cholesky(repaired)
    np.testing.assert_array_equal(np.einsum("kii->ki", repaired), np.einsum("kii->ki", broken))
    again, conditions = repair(repaired)
    assert (conditions == Condition.SOUND).all()
    np.testing.assert_array_equal(again, repaired)


def test_repair_drops_only_the_impossible_correlation():
    repaired, condition = repair([[4, 1, 900], [1, 4, 0], [900, 0, 1]])
    assert condition == Condition.REPAIRED
    np.testing.assert_array_equal(repaired, [[4, 1, 0], [1, 4, 0], [0, 0, 1]])


@pytest.mark.parametrize("diagonal", [[1, 1, np.nan], [1, np.inf, 1], [1, -1, 1], [0, 0, 0]])
@pytest.mark.parametrize("allow_singular", [False, True])
def test_hopeless_matrices_come_back_unchanged(diagonal, allow_singular):
    matrix, condition = repair(np.diag(diagonal), allow_singular=allow_singular)
    assert condition == Condition.UNUSABLE
    np.testing.assert_array_equal(matrix, np.diag(diagonal))


def test_singular_matrices_are_sound_only_where_allowed():
    line = np.outer([1, 2, 0], [1, 2, 0])
    assert repair(line)[1] == Condition.UNUSABLE
    assert repair(line, allow_singular=True)[1] == Condition.SOUND
    assert repair(np.ones((3, 3)))[1] == Condition.REPAIRED


def test_huge_variances_on_unused_axes_are_sound():
    assert repair(np.diag([1e-3, 1e-3, 1e308, 1e308, 1e308, 1e-3]))[1] == Condition.SOUND
