"""Names, waiting, covariances and overrides."""

import math

import numpy as np
import pytest
from stream_kit import (
    TIGHT,
    Rig,
    assert_same_pose,
    at,
    circle,
    closure_on,
    constraint,
    information,
    line,
    ns,
    odom,
    sigmas,
)

from robust_backend.errors import InputError
from robust_backend.geometry import between, compose, exp, inverse, log
from robust_backend.geometry.conventions import covariance_to_ros
from robust_backend.geometry.poses import to_space
from robust_backend.graph import Kind
from robust_backend.stream.log import records
from robust_backend.stream.names import Name, format_name, parse_name


def wobbly(seconds):
    tilt = exp((0, 0, 0.2 * math.sin(3 * seconds), 0.1 * math.sin(7 * seconds), 0.1, 0))
    return compose(to_space(circle(seconds)), tilt)


def assert_agrees_with_odometry(rig, closure, tolerance=1e-9):
    keyframes = rig.intake.ledger.keyframes
    expected = between(keyframes[closure.from_id].pose, keyframes[closure.to_id].pose)
    assert_same_pose(closure.measurement, expected, tolerance)


@pytest.mark.parametrize("name", [Name(1, id=1 << 56 | 42), Name(0, stamp=ns(0.25) + 1)])
def test_names_read_back(name):
    assert parse_name(format_name(name, ("a", "fleet/b")), ("a", "fleet/b")) == name


@pytest.mark.parametrize("text", [" 42 ", "/42", "0042"])
def test_names_as_people_type_them(text):
    assert parse_name(text, ()) == Name(0, id=42)


@pytest.mark.parametrize("text", ["", "odom", "-1", "4.5", "@", "@nan", "²", "a/1", str(2**64)])
def test_names_that_mean_nothing_are_refused_with_an_event(text):
    rig = Rig().drive(line, 0, 2)
    rig.receive("loop_closure", constraint(0, text, line(1)))
    (event,) = rig.solver.events()
    assert "unreadable pose name" in event.message
    assert not rig.written(records.Closure)


def test_among_several_robots_a_closure_must_say_whose_pose_it_is():
    with pytest.raises(InputError, match="a/42"):
        parse_name("42", ("a", "b"))


def test_a_closure_by_time_attaches_exactly_however_late():
    rig, rng = Rig().drive(wobbly, 0, 120, rate=50), np.random.default_rng(1)
    for start, end in rng.integers(0, 6000, (50, 2)) / 50:
        rig.receive("loop_closure", closure_on(wobbly, start, end))
    assert len(rig.written(records.Closure)) >= 48
    for closure in rig.written(records.Closure):
        assert_agrees_with_odometry(rig, closure)


def test_between_samples_and_after_parking_the_pose_is_interpolated():
    def route(seconds):
        return line(min(seconds, 3) + max(0, min(seconds, 70) - 60.1))

    rig = Rig().drive(route, 0, 70.15)
    for start, end in [(0.123, 60.09), (30, 65.432), (60.11, 70.14)]:
        rig.receive("loop_closure", closure_on(route, start, end))
    assert len(rig.written(records.Closure)) == 3
    for closure in rig.written(records.Closure):
        assert_agrees_with_odometry(rig, closure)


def test_the_covariance_moves_to_the_keyframes_with_the_measurement():
    rig = Rig(keyframe_distance=3, keyframe_angle=3).drive(wobbly, 0, 20)
    measured, own = between(wobbly(2), wobbly(17)), np.diag([1, 4, 9, 2, 3, 5]) * 1e-4
    stated = covariance_to_ros(own, measured)
    error = 1e-5 * np.array([1, -2, 3, 2, 1, -1])
    for pose in (measured, compose(measured, exp(error))):
        rig.receive("loop_closure", constraint(at(2), at(17), pose, stated))
    exact, off = rig.written(records.Closure)
    moved = np.array(log(between(exact.measurement, off.measurement)))
    expected = error @ np.linalg.solve(own, error)
    assert moved @ information(exact) @ moved == pytest.approx(expected, rel=1e-3)


def test_early_closures_wait_and_attach_as_if_on_time():
    closures = [closure_on(circle, 1.3, 31.7), constraint(2, 70, line(1))]
    early, late = Rig(), Rig().drive(circle, 0, 40)
    for closure in closures:
        early.receive("loop_closure", closure)
        late.receive("loop_closure", closure)
    assert early.status("input").values["closures waiting for poses"] == "2"
    early.drive(circle, 0, 40)
    assert early.written(records.Closure) == late.written(records.Closure) != []
    assert not early.intake.closures.room.items


def test_the_longest_waiting_closure_makes_room():
    rig = Rig(max_waiting=3)
    for child in range(5, 10):
        rig.receive("loop_closure", constraint(0, child, line(child / 2)))
    assert [each.to_id for each in rig.drive(line, 0, 5).written(records.Closure)] == [7, 8, 9]
    assert rig.counted("too many wait") == 2


@pytest.mark.parametrize("seconds", [-1, 7, 1e5])
def test_a_time_that_was_not_recorded_is_refused(seconds):
    rig = Rig().drive(line, 0, 5).drive(lambda t: line(t - 10), 10, 12)
    rig.receive("loop_closure", closure_on(line, seconds, 3))
    assert "outside the recorded time" in rig.solver.events()[0].message
    assert not rig.written(records.Closure) + rig.written(records.Waiting)


def test_a_time_that_went_through_a_float_still_finds_the_ends_of_the_run():
    rig = Rig().drive(line, 0.1, 5.1, rate=10)
    names = (f"@{ns(seconds) / 1e9:.9f}" for seconds in (0.1, 5.1))
    rig.receive("loop_closure", constraint(*names, line(5)))
    assert_agrees_with_odometry(rig, *rig.written(records.Closure))


def test_a_time_between_a_front_ends_keyframes_follows_odom_or_else_the_edge():
    for has_odom in (True, False):
        rig, route = Rig(keyframe_source="odometry_edge"), wobbly if has_odom else line
        rig.drive(route, 0, 9 if has_odom else -1)
        for k in range(8):
            motion = between(to_space(route(k)), to_space(route(k + 1)))
            rig.receive("odometry_edge", constraint(k, k + 1, motion, seconds=k + 1))
        rig.receive("loop_closure", closure_on(route, 2.25, 6.75))
        assert_agrees_with_odometry(rig, *rig.written(records.Closure))


def closure_with(covariance, route=line, **settings):
    rig = Rig(**settings).drive(route, 0, 3)
    motion = between(rig.keyframes[0].pose, rig.keyframes[4].pose)
    rig.receive("loop_closure", constraint(0, 4, motion, covariance))
    return rig, *rig.written(records.Closure)


@pytest.mark.parametrize("variance", [0, math.nan, -1, math.inf, 9999])
def test_a_covariance_that_says_nothing_is_not_stated(variance):
    rig, closure = closure_with(np.diag(6 * [variance]))
    assert closure.information is None
    assert rig.counted("noise is estimated") == 1


@pytest.mark.parametrize("unused", [0, 1e6, 1e12, 1e308, math.inf, math.nan])
def test_unused_axes_are_held_for_a_planar_robot_and_free_otherwise(unused):
    covariance = np.diag([0.01, 0.01, unused, unused, unused, 0.0004])
    assert sigmas(closure_with(covariance)[1]) == pytest.approx(3 * [0.1] + 3 * [0.02])
    assert sigmas(closure_with(covariance, wobbly)[1])[2] > 9


@pytest.mark.parametrize("entries", [(2e-5, 3e-5), (5e-4, 5e-4), (math.nan, math.inf)])
def test_asymmetric_and_indefinite_covariances_keep_their_variances(entries):
    covariance = TIGHT.copy()
    covariance[0, 1], covariance[1, 0] = entries
    rig, closure = closure_with(covariance)
    assert sigmas(closure) ** 2 == pytest.approx(np.diag(TIGHT))
    assert np.linalg.eigvalsh(information(closure)).min() > 0
    assert rig.counted("asymmetric, indefinite") == 1


def lapped(**settings):
    """Two laps, with true closures between them."""
    rig = Rig(**settings).drive(circle, 0, 60)
    for start in range(1, 25, 3):
        rig.receive("loop_closure", closure_on(circle, start, start + 31))
    return rig


@pytest.mark.parametrize("dimension", [2, 3])
def test_verdicts_on_true_false_repeated_and_null_closures(dimension):
    rig = lapped(dimension=dimension)
    rig.receive("loop_closure", constraint(at(5), at(50), line(0)))
    rig.receive("loop_closure", closure_on(circle, 1, 32))
    rig.receive("loop_closure", constraint(3, 40, 7 * [0]))
    assert rig.verdicts(Kind.CLOSURE) == 8 * ["accepted"] + ["rejected", "invalid", "invalid"]
    solution = rig.solved()
    for seconds, pose in zip(solution.stamps - ns(0), solution.result.poses):
        assert_same_pose(pose, circle(seconds / 1e9), 1e-6)


def test_a_veto_holds_in_either_direction_and_for_later_closures_until_trust():
    rig = lapped()
    rig.receive("vetoed_closure", odom(0, 7 * [0], frame=at(32), child=at(1)))
    rig.receive("vetoed_closure", constraint(at(2), at(33), line(0)))
    rig.receive("loop_closure", closure_on(circle, 2, 33))
    assert rig.verdicts(Kind.CLOSURE) == ["rejected"] + 7 * ["accepted"] + ["rejected"]
    rig.receive("trusted_closure", odom(0, line(0), frame=at(1), child=at(32)))
    assert rig.verdicts(Kind.CLOSURE) == 8 * ["accepted"] + ["rejected"]


def test_a_trusted_closure_takes_effect_against_the_evidence():
    rig, wild = lapped(), constraint(at(5), at(50), inverse(to_space(line(1))))
    rig.receive("loop_closure", wild)
    assert rig.verdicts(Kind.CLOSURE)[8:] == ["rejected"]
    rig.receive("trusted_closure", wild)
    assert rig.verdicts(Kind.CLOSURE)[8:] == ["accepted"]
    assert rig.solved().result.weights[-1] == 1
