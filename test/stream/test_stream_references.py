"""GNSS, gravity, priors, segments and several robots."""

import math

import numpy as np
import pytest
from pymap3d import enu2geodetic
from stream_kit import (
    Rig,
    assert_same_pose,
    at,
    circle,
    closure_on,
    constraint,
    fix,
    imu,
    information,
    line,
    mounting,
    odom,
    prior,
)

from robust_backend.geometry import between, compose, exp
from robust_backend.geometry.poses import to_space
from robust_backend.geometry.se3 import unrotate
from robust_backend.graph import Kind
from robust_backend.stream.log import records
from robust_backend.stream.status import OK, WARN

DATUM = (42.0, -71.0, 10.0)
ANTENNA = (0.8, 0.3, 1.0)
ON_ITS_SIDE = exp((0, 0, 0, math.pi / 2, 0, 0))


def test_the_datum_is_the_first_real_fix_and_one_fix_serves_a_keyframe():
    rig = Rig().drive(line, 0, 2)
    rig.receive("fix", fix(0.0, (10.0, 10.0, 0.0), status=-1))
    rig.receive("fix", fix(0.1, (math.nan, 0.0, 0.0)))
    for seconds in (0.2, 0.3, 0.7):
        rig.receive("fix", fix(seconds, enu2geodetic(seconds - 0.2, 0, 0, *DATUM)))
    assert rig.intake.ledger.datum == pytest.approx(DATUM)
    assert float(rig.status("map").values["datum latitude"]) == pytest.approx(42)
    first, second = rig.written(records.PositionPrior)
    assert (first.id, second.id) == (0, 1)
    assert [*second.position, *second.offset] == pytest.approx([0.5, 0, 0, 0.2, 0, 0], abs=1e-6)


def test_a_fix_without_altitude_or_covariance():
    rig = Rig(gnss_sigma=2).drive(line, 0, 1)
    rig.receive("fix", fix(0, (42.0, -71.0, math.nan), variance=0))
    assert information(*rig.written(records.PositionPrior)) == pytest.approx(np.diag([1, 1, 0]) / 4)


@pytest.mark.parametrize(("dimension", "by_setting"), [(2, True), (3, False)])
def test_fixes_turn_the_map_to_north_and_multipath_is_rejected(dimension, by_setting):
    start, wild = to_space((20, -10, 2.0)), range(40, 46)
    rig = Rig(dimension=dimension, datum=DATUM, gnss_offset=ANTENNA if by_setting else (0, 0, 0))
    if not by_setting:
        rig.receive("tf_static", mounting("base_footprint", "base_link", (0, 0, 1, 0, 0, 0, 1)))
        rig.receive("tf_static", mounting("base_footprint", "gps", (0.8, 0.3, 2, 0, 0, 0, 1)))
    for second in range(60):
        seconds = second + 0.2
        body = compose(start, to_space(circle(seconds, 15)))
        east, north, up = compose(body, (*ANTENNA, 0, 0, 0, 1))[:3]
        place = enu2geodetic(east + 20 * (second in wild), north, up, *DATUM)
        rig.receive("fix", fix(seconds, place, 0.04, frame="/gps"))
        rig.drive(lambda t: circle(t, 15), second, second + 0.95)
    verdicts = rig.verdicts(Kind.GNSS)
    assert verdicts == ["rejected" if second in wild else "accepted" for second in range(60)]
    assert_same_pose(rig.corrected().pose, compose(start, to_space(circle(59.95, 15))), 1e-3)


@pytest.mark.parametrize("by_setting", [True, False])
def test_gravity_allows_for_the_mounting_and_for_motion_since_the_keyframe(by_setting):
    def pitching(seconds):
        return exp((seconds, 0, 0, 0.1, 0.3 * seconds, 0))

    rig = Rig(imu_rotation=(by_setting * math.pi / 2, 0, 0)).drive(pitching, 0, 1)
    if not by_setting:
        rig.receive("tf_static", mounting("base_link", "imu", ON_ITS_SIDE))
    heading = to_space((0, 0, 1.234))
    orientation = compose(compose(heading, pitching(0.75)), ON_ITS_SIDE)[3:]
    rig.receive("imu", imu(0.75, orientation, frame="imu"))
    (gravity,) = rig.written(records.Gravity)
    assert gravity.up == pytest.approx(unrotate(pitching(0.5), (0, 0, 1)))
    assert gravity.sigma == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (imu(0, (0, 0, 0.6, 0.8), variance=-1), "no orientation"),
        (imu(0, (0, 0, 0, 0)), "no orientation"),
        (imu(0, (0, 0, 0, 1), variance=0), "no orientation"),
        (imu(0, ON_ITS_SIDE[3:], frame="imu"), "not mounted level"),
    ],
)
def test_an_imu_message_that_would_mislead_is_left_out(message, cause):
    rig = Rig().drive(line, 0, 1)
    rig.receive("imu", message)
    assert (rig.written(records.Gravity), rig.counted(cause)) == ([], 1)


def test_priors_hold_only_the_axes_that_they_measure():
    rig = Rig().drive(line, 0, 2)
    rig.receive("pose_prior", prior(0.5, (3, 4, math.pi / 2), np.diag([1, 4, 0, 0, 0, 0.25])))
    rig.receive("pose_prior", prior(1.2, (3, 4, 5, 0, 0, 0, 0), np.diag([1, 1, 1e6, 0, 0, 0])))
    rig.receive("pose_prior", prior(1.5, line(0), frame="odom"))
    (pose,), (position,) = rig.written(records.PosePrior), rig.written(records.PositionPrior)
    assert information(pose) == pytest.approx(np.diag([0.25, 1, 0, 0, 0, 4]))
    assert information(position) == pytest.approx(np.diag([1, 1, 0]))
    assert position.offset == pytest.approx((0.2, 0, 0))
    assert rig.counted("not in the map frame") == 1


@pytest.mark.parametrize("dimension", [2, 3])
def test_priors_between_keyframes_move_the_map(dimension):
    start, rig = to_space((5, 7, -1)), Rig(dimension=dimension).drive(circle, 0, 20)
    for seconds in np.arange(0.2, 20, 2):
        rig.receive("pose_prior", prior(seconds, compose(start, to_space(circle(seconds)))))
    assert rig.verdicts(Kind.PRIOR) == 10 * ["accepted"]
    assert_same_pose(rig.corrected().map_from_odom, start, 1e-4)


def restarted(seconds):
    """The circle as odometry that began again at 40 s reports it."""
    return between(circle(40), circle(seconds))


def test_a_segment_is_plainly_unplaced_until_closures_agree():
    rig = Rig().drive(circle, 0, 25).drive(restarted, 40, 55)
    rig.receive("loop_closure", constraint(at(3), at(50), line(0)))
    assert not rig.solved().result.placed[-1]
    assert rig.status("map").level == WARN
    assert rig.corrected().covariance[0, 0] == 1e6
    for seconds in range(41, 55):
        rig.receive("loop_closure", closure_on(circle, seconds - 31, seconds))
    assert rig.verdicts(Kind.CLOSURE) == ["rejected"] + 14 * ["accepted"]
    assert rig.status("map").level == OK
    assert_same_pose(rig.corrected().map_from_odom, circle(40), 1e-5)


def test_only_the_robot_that_speaks_first_is_placed_before_any_solve():
    rig = Rig(robots=("a", "b"))
    assert rig.corrected(0) is rig.corrected(1) is None
    rig.drive(line, 0, 1, robot=1).drive(line, 0, 1)
    assert (rig.corrected(0).placed, rig.corrected(1).placed) == (False, True)


def test_robots_meet_and_each_gets_its_own_transform():
    rig = Rig(robots=("a", "b")).drive(circle, 0, 25, frame="a/odom")
    rig.drive(restarted, 40, 55, robot=1, frame="b/odom").solved()
    assert (rig.corrected(0).placed, rig.corrected(1).placed) == (True, False)
    assert rig.status("map").values["unplaced robots"] == "b"
    for seconds in range(41, 55):
        pose = between(circle(seconds - 31), circle(seconds))
        rig.receive("loop_closure", constraint(f"a/{at(seconds - 31)}", f"b/{at(seconds)}", pose))
    rig.solved()
    assert rig.corrected(1).odom_frame == "b/odom"
    assert_same_pose(rig.corrected(0).map_from_odom, line(0), 1e-5)
    assert_same_pose(rig.corrected(1).map_from_odom, circle(40), 1e-5)


def test_odometry_edges_out_of_order_end_as_one_chain():
    rig = Rig()
    for parent in (0, 1, 4, 3, 5, 2):
        rig.receive("odometry_edge", constraint(parent, parent + 1, line(1), seconds=parent + 1))
    result = rig.solved().result
    assert result.poses[:, 0] == pytest.approx(np.arange(7), abs=1e-6)
    assert result.placed.all()


def test_with_a_front_ends_keyframes_odom_only_serves_the_transform():
    rig = Rig(keyframe_source="odometry_edge").drive(lambda t: (10, t, math.pi / 2), 0, 3.5)
    for parent in range(3):
        rig.receive("odometry_edge", constraint(parent, parent + 1, line(2), seconds=parent + 1))
    rig.solved()
    rig.receive("odom", odom(3.55, (10, 3.55, math.pi / 2)))
    assert_same_pose(rig.corrected().pose, line(6.55))
