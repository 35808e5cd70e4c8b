"""A front-end sends a better measurement."""

import numpy as np
import pytest
from stream_kit import TIGHT, ZERO, Rig, assert_same_pose, at, constraint, ns
from test_stream_checkpoints import assert_same_map, ended, live, often, resumed  # noqa: F401

from robust_backend import Config, Kind
from robust_backend.formats.database.journals import solve_database
from robust_backend.geometry import inverse
from robust_backend.geometry.poses import to_space
from robust_backend.stream.log import records

PLAIN = Config(gate="none", kernel="none")


def step(rig, k, length=1.0, covariance=TIGHT, seconds=None):
    seconds = k + 1 if seconds is None else seconds
    rig.receive("odometry_edge", constraint(k, k + 1, (length, 0, 0), covariance, seconds))
    return rig


def chain(rig, count=10):
    for k in range(count):
        step(rig, k)
    return rig


def end_of(rig):
    return rig.solved().result.poses[-1, 0]


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("k", [0, 4, 9])
@pytest.mark.parametrize("seconds", [None, 50, -1_712_345_678], ids=["own", "later", "zero"])
def test_a_new_odometry_edge_replaces_the_old_one(dimension, k, seconds):
    rig = step(chain(Rig(dimension=dimension)), k, 1.5, seconds=seconds)
    solution = rig.solved()
    assert solution.result.poses[-1, 0] == pytest.approx(10.5) and len(solution.result.pairs) == 10
    assert np.array_equal(solution.stamps, chain(Rig()).solved().stamps)
    assert end_of(step(rig, k, 1.0, seconds=seconds)) == pytest.approx(10)


def test_refining_every_edge_in_order_is_no_restart():
    rig = chain(Rig())
    for length in (1.1, 1.2):
        for k in range(10):
            step(rig, k, length)
    assert end_of(rig) == pytest.approx(12) and not rig.ended
    assert end_of(chain(rig, 4)) == pytest.approx(4) and len(rig.ended) == 1  # the bag loops


@pytest.mark.parametrize("evidence", ["later stamps", "no stamps", "the clock"])
def test_a_front_end_that_starts_again_still_begins_a_new_graph(evidence):
    rig, undated = Rig(), -1_712_345_678
    for run in range(2):
        for k in range(10 - 4 * run):
            rig.simulated_time = ns(k + 1) if evidence == "the clock" else None
            seconds = {"later stamps": 100 * run + k, "no stamps": undated}.get(evidence)
            step(rig, k, 1 + run, seconds=seconds)
    assert end_of(rig) == pytest.approx(12)
    assert [each.result.poses[-1, 0] for each in rig.ended] == [pytest.approx(10)]


def test_edges_that_no_restart_would_send_in_a_row_are_replacements():
    rig = chain(Rig())
    for k in (0, 8, 9):
        step(rig, k, 2.0, seconds=50)
    assert end_of(rig) == pytest.approx(13) and not rig.ended


@pytest.mark.parametrize("order", [1, -1])
def test_an_operators_covariance_outranks_the_front_ends(order):
    rig = chain(Rig(), 40)
    for role, scale in [("trusted_closure", 1), ("loop_closure", 1e4)][::order]:
        rig.receive(role, constraint(0, 40, (41, 0, 0), scale * TIGHT))
    assert end_of(rig) > 40.9


def test_an_exact_repeat_is_not_stored():
    rig = step(step(step(chain(Rig()), 5), 4, 2.0), 4, 2.0)
    assert rig.counted("repeated") == 2 and len(rig.written(records.Odometry)) == 11


def test_a_replacement_may_point_the_other_way():
    rig, motion = chain(Rig(), 3), to_space((2, 1, 0.5))
    covariance = np.diag([1, 2, 3, 4, 5, 6]) * 1e-3
    rig.receive("odometry_edge", constraint(2, 1, inverse(motion), covariance, 2))
    rig.receive("pose_query", constraint(2, 1, motion))
    rig.solver.work()
    assert_same_pose(rig.solver.answers[0].pose, inverse(motion))
    assert rig.solver.answers[0].covariance == pytest.approx(covariance, abs=1e-9)


def test_a_time_between_two_keyframes_follows_their_new_edge():
    rig = step(chain(Rig()), 4, 3.0)
    rig.receive("pose_query", constraint(0, at(4.5), (0, 0, 0)))
    rig.solver.work()
    assert_same_pose(rig.solver.answers[0].pose, (5.5, 0, 0))


@pytest.mark.parametrize("config", [Config(), PLAIN], ids=["default", "plain"])
def test_a_closure_sent_again_with_another_covariance_replaces_it(config):
    rig = chain(Rig(config=config), 40)
    for scale in (1, 3, 0.5):
        rig.receive("loop_closure", constraint(0, 40, (40.05, 0, 0), scale * TIGHT))
    solution = rig.solved()
    assert solution.result.status[40:] == ["accepted"]
    assert solution.graph.information[40, 0, 0] == pytest.approx(2e4)
    rig.receive("loop_closure", constraint(0, 40, (40.05, 0, 0), ZERO))
    assert np.isnan(rig.solved().graph.information[40]).all()


def test_an_honest_covariance_gets_a_refused_closure_accepted_unless_it_is_vetoed():
    rig = chain(Rig(config=Config(learn_noise=False)), 80)
    for k in range(0, 40, 4):
        rig.receive("loop_closure", constraint(k, k + 40, (40 + 0.001 * (k % 8 - 2.1), 0, 0)))
    doubtful = [
        constraint(1, 60, (60, 0, 0), covariance)
        for covariance in (TIGHT, np.diag([1, 1, 1, 1e-5, 1e-5, 1e-5]))
    ]
    for message in (doubtful[0], doubtful[0]):
        rig.receive("loop_closure", message)
    assert rig.verdicts(Kind.CLOSURE)[-2:] == ["rejected", "invalid"]
    rig.receive("loop_closure", doubtful[1])
    assert rig.verdicts(Kind.CLOSURE)[-2:] == ["accepted", "invalid"]
    rig.receive("vetoed_closure", doubtful[0])
    rig.receive("loop_closure", constraint(1, 60, (60, 0, 0), 2 * np.eye(6)))
    assert rig.verdicts(Kind.CLOSURE)[-2:] == ["rejected", "invalid"]


def test_a_closure_with_another_measurement_is_another_closure():
    rig = chain(Rig(), 40)
    for length, scale in ((40.02, 1), (40.03, 2)):
        rig.receive("loop_closure", constraint(0, 40, (length, 0, 0), scale * TIGHT))
    assert rig.verdicts(Kind.CLOSURE) == 2 * ["accepted"]


@pytest.mark.parametrize("config", [None, Config(confidence=0.98)], ids=["checkpoint", "log"])
def test_replacements_are_stored_and_resumed(tmp_path, config):
    def first_half(rig):
        rig.receive("loop_closure", constraint(0, 30, (30.5, 0, 0), 100 * TIGHT))
        step(chain(rig, 30), 3, 1.5)
        rig.receive("loop_closure", constraint(0, 30, (30.5, 0, 0), 50 * TIGHT))
        for k in range(30, 40):
            step(rig, k)
        return rig

    def second_half(rig):
        step(step(rig, 3, 1.5), 7, 1.02)
        rig.receive("loop_closure", constraint(0, 30, (30.5, 0, 0), 20 * TIGHT))
        return rig

    path = tmp_path / "map.db"
    ended(first_half(resumed(path)))
    rig, whole = second_half(resumed(path, config)), second_half(first_half(Rig()))
    assert (rig.replayed < 20) == (config is None) and rig.counted("repeated") == 1
    assert_same_map(live(rig), live(whole))
    assert len(live(rig).result.pairs) == 41
    ended(rig)
    assert_same_map(solve_database(path, Config()), whole.solved())
