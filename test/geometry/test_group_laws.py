"""SE(2) and SE(3) are groups, near the identity and near half a turn too."""

import numpy as np
import pytest

from robust_backend.geometry import arrays, group


@pytest.fixture(params=[(d, size) for d in (2, 3) for size in (0.0, 1e-9, 1e-3, 1.0, 3.14)])
def tangents(request):
    """Three sets of tangents whose rotations are of one size."""
    dimension, size = request.param
    values = np.random.default_rng(dimension).normal(size=(3, 50, 3 * dimension - 3))
    turns = values[..., dimension:]
    turns *= size / np.linalg.norm(turns, axis=-1, keepdims=True)
    return values


def assert_same(first, second):
    assert np.abs(arrays.log(arrays.between(first, second))).max() < 1e-9


def test_composition_is_associative(tangents):
    a, b, c = arrays.exp(tangents)
    assert_same(arrays.compose(arrays.compose(a, b), c), arrays.compose(a, arrays.compose(b, c)))


def test_inverse_undoes_a_pose_from_either_side(tangents):
    a, b, _ = arrays.exp(tangents)
    assert_same(arrays.compose(arrays.inverse(a), arrays.compose(a, b)), b)
    assert_same(arrays.compose(arrays.compose(b, a), arrays.inverse(a)), b)
    assert_same(arrays.compose(a, arrays.between(a, b)), b)


def test_log_undoes_exp(tangents):
    assert arrays.log(arrays.exp(tangents)) == pytest.approx(tangents, abs=1e-9)


def test_logmap_undoes_expmap(tangents):
    for twist in tangents[0]:
        assert group.logmap(group.expmap(twist)) == pytest.approx(twist, abs=1e-8)


def test_adjoint_carries_a_twist_across_a_pose(tangents):
    poses, twists = arrays.exp(tangents[0]), tangents[1]
    origin = arrays.exp(0 * twists)
    carried = np.einsum("kij,kj->ki", arrays.adjoint(poses), twists)
    assert_same(
        arrays.retract(poses, twists), arrays.compose(arrays.retract(origin, carried), poses)
    )
