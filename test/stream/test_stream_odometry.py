"""Keyframes, noise, time, and odometry that breaks."""

import math

import numpy as np
import pytest
from stream_kit import (
    T0,
    Rig,
    assert_same_pose,
    at,
    circle,
    constraint,
    line,
    ns,
    odom,
    sigmas,
)

from robust_backend.errors import InputError
from robust_backend.stream.log import records
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.status import WARN

NULL = (0, 0, 0, 0, 0, 0, 0)


def test_keyframes_come_by_distance_and_by_turn():
    straight = Rig().drive(line, 0, 5)
    assert [keyframe.stamp for keyframe in straight.keyframes] == [ns(k / 2) for k in range(11)]
    spinning = Rig(keyframe_angle=0.5).drive(lambda t: (0, 0, t), 0, 5)
    assert len(spinning.keyframes) == 11


def test_a_parked_robot_adds_no_keyframes_and_few_samples():
    rng = np.random.default_rng(0)
    assert len(Rig().drive(lambda t: rng.normal(0, 0.01, 3), 0, 100).keyframes) == 1
    still = Rig().drive(lambda t: (1, 2, 3), 0, 100, rate=100)
    assert len(still.written(records.Samples)) == 401


@pytest.mark.parametrize("variance", [0, 0.1, math.nan, 1e6, 1e308])
def test_the_motion_model_ignores_the_stated_covariance_and_the_spacing(variance):
    for spacing in (0.5, 2.0):
        rig = Rig(keyframe_distance=spacing).drive(line, 0, 4, covariance=np.diag(6 * [variance]))
        total = sum(sigmas(edge) ** 2 for edge in rig.written(records.Odometry))
        assert total == pytest.approx(4 * np.repeat([0.05, 0.01], 3) ** 2, rel=0.01)


def test_per_message_covariances_add_up():
    rig = Rig(odometry_noise="per_message").drive(line, 0, 1, covariance=1e-4 * np.eye(6))
    for edge in rig.written(records.Odometry):
        lever = 1e-4 * sum((0.05 * step) ** 2 for step in range(10))
        assert sigmas(edge)[[0, 1, 5]] ** 2 == pytest.approx([1e-3, 1e-3 + lever, 1e-3])


def test_a_cumulative_covariance_counts_by_its_growth():
    rig = Rig(odometry_noise="cumulative")
    for tick in range(201):
        rig.receive("odom", odom(tick / 20, line(tick / 20), (1 + tick) * 1e-3 * np.eye(6)))
    for edge in rig.written(records.Odometry):
        assert sigmas(edge)[[0, 5]] ** 2 == pytest.approx([0.01, 0.01])


@pytest.mark.parametrize("option", ["per_message", "cumulative"])
def test_stated_noise_that_is_unusable_falls_back_to_the_model(option):
    stated = Rig(odometry_noise=option).drive(line, 0, 2).written(records.Odometry)
    assert stated == Rig().drive(line, 0, 2).written(records.Odometry)


def test_repeated_and_late_stamps_are_counted_and_change_nothing():
    rig = Rig().drive(line, 0, 5)
    for seconds in (5, 5, 4.9, 1, 0):
        assert not rig.receive("odom", odom(seconds, line(seconds)))
    rig.drive(line, 5.05, 8)
    assert rig.keyframes == Rig().drive(line, 0, 8).keyframes
    assert (rig.counted("repeated"), rig.counted("out of order")) == (2, 3)
    assert rig.status("input").level == WARN
    assert len(rig.lines) == 2


@pytest.mark.parametrize(
    "glitch",
    [
        odom(5.02, (40, 0, 0)),
        odom(5.02, (0, 0, 0)),
        odom(5.02, (5, 0, 2.5)),
        odom(9000, (5.02, 0, 0)),
        odom(12, (5.05, 0, 0)),
        odom(5.02, line(5.02), frame="world"),
    ],
)
def test_one_wild_sample_is_dropped(glitch):
    rig = Rig().drive(line, 0, 5)
    assert not rig.receive("odom", glitch)
    rig.drive(line, 5.05, 8)
    assert rig.journal.graphs == Rig().drive(line, 0, 8).journal.graphs
    assert rig.counted("lone sample") == 1


@pytest.mark.parametrize(
    ("route", "resumes", "frames", "cause"),
    [
        (lambda t: line(t - 5.05), 5.05, {}, "origin"),
        (lambda t: line(t - 9.7), 10, {}, "origin"),
        (lambda t: (t, 3, 0), 5.05, {}, "jumped"),
        (line, 5.05, {"frame": "other"}, "frames changed"),
        (line, 5.05, {"child": "camera"}, "frames changed"),
        (lambda t: (t - 90, 7, 1), 100, {}, "long silence"),
    ],
)
def test_a_break_starts_a_segment_and_no_edge_spans_it(route, resumes, frames, cause):
    rig = Rig().drive(line, 0, 5).drive(route, resumes, resumes + 3, **frames)
    assert [each.stamp for each in rig.keyframes if each.starts] == [T0, ns(resumes)]
    assert len(rig.written(records.Odometry)) == len(rig.keyframes) - 2
    assert rig.counted(cause) == 1
    assert math.dist(rig.corrected().pose[:2], (5, 0)) == pytest.approx(3)
    assert not rig.corrected().placed


@pytest.mark.parametrize("route", [lambda t: (t, 0.6, 0), lambda t: (t, 0, 1.5)])
def test_a_small_jump_makes_a_weak_edge(route):
    rig = Rig().drive(line, 0, 5).drive(route, 5.05, 8)
    assert rig.segments == 1
    assert [edge.from_id for edge in rig.weak_edges()] == [10]


@pytest.mark.parametrize(
    "lost",
    [
        odom(5.02, NULL, 9999 * np.eye(6)),
        odom(5.02, (math.nan, 0, 0)),
        odom(5.02, line(5.02), 9999 * np.eye(6)),
    ],
)
def test_lost_tracking_makes_a_weak_edge(lost):
    rig = Rig().drive(line, 0, 5)
    rig.receive("odom", lost)
    assert [edge.from_id for edge in rig.drive(line, 5.05, 8).weak_edges()] == [10]


@pytest.mark.parametrize(
    ("route", "rate"),
    [
        (lambda t: (35 * t, 0, 0), 10),
        (lambda t: (35 * t, 0, 0), 0.5),
        (lambda t: (1000 * t, 0, 0), 100),
        (lambda t: (20 * max(0, t - 5), 0, 0), 10),
        (lambda t: (t - 10, 0, 0), 2),
        (lambda t: (math.floor(5 * t) / 5, 0, 0), 100),
        (lambda t: circle(t * math.pi / 2, 2.5), 1),
        (lambda t: (5e5 + t, 4e6, 0), 20),
    ],
)
def test_real_motion_is_never_taken_for_a_break(route, rate):
    rig = Rig().drive(route, 0, 20, rate)
    assert (rig.segments, rig.weak_edges(), dict(rig.tally.counts)) == (1, [], {})


def test_a_pause_with_the_robot_parked_carries_on():
    rig = Rig().drive(line, 0, 5).drive(lambda t: line(t - 995), 1000, 1002)
    assert (rig.segments, len(rig.keyframes), rig.weak_edges()) == (1, 15, [])


def test_stamps_of_zero_before_the_first_clock():
    rig = Rig()
    for _ in range(5):
        rig.receive("odom", odom(-T0 / 1e9, line(0)))
    rig.drive(line, 0, 2)
    assert (rig.segments, len(rig.keyframes), len(rig.journal.graphs)) == (1, 5, 1)


def test_a_clock_that_goes_back_starts_a_new_graph_with_nothing_lost():
    rig = Rig().drive(line, 0, 10).drive(line, 0, 10)
    first, second = rig.journal.graphs
    assert first == second


def test_a_clock_jump_with_several_robots_starts_one_new_graph():
    rig = Rig(robots=("a", "b")).drive(line, 0, 10).drive(line, 0, 9.8, robot=1)
    rig.drive(line, 0, 1).drive(line, 9.85, 10, robot=1).drive(line, 0, 1, robot=1)
    assert (len(rig.journal.graphs), len(rig.keyframes)) == (2, 6)


def test_unnormalised_quaternions_are_repaired():
    rig = Rig()
    rig.receive("odom", odom(0, (1, 2, 0, 0, 0, 3, 3)))
    assert_same_pose(rig.keyframes[0].pose, (1, 2, math.pi / 2))
    assert rig.counted("unit length") == 1


def send_edges(rig, pairs, step=1.0, delay=0):
    for parent, child in pairs:
        motion = (step * (child - parent), 0, 0)
        rig.receive("odometry_edge", constraint(parent, child, motion, seconds=child + delay))
    return rig


CHAIN = [(k, k + 1) for k in range(6)]


def test_whichever_speaks_first_picks_the_keyframes():
    edges_first = send_edges(Rig(), CHAIN).drive(line, 0, 6)
    assert [keyframe.id for keyframe in edges_first.keyframes] == list(range(7))
    odom_first = send_edges(Rig().drive(line, 0, 6), CHAIN)
    assert (len(odom_first.keyframes), odom_first.counted("ignored")) == (13, 6)
    odom_first.receive("loop_closure", constraint(0, 6, line(6)))
    assert (odom_first.written(records.Closure), odom_first.counted("ambiguous")) == ([], 1)
    chosen = send_edges(Rig(keyframe_source="odometry_edge").drive(line, 0, 6), CHAIN)
    assert len(chosen.keyframes) == 7


def test_repeated_edges_add_nothing():
    rig = send_edges(Rig(), [*CHAIN, (3, 4), (4, 5), (5, 6), (1, 0), (6, 7)])
    assert (len(rig.written(records.Odometry)), rig.counted("repeated")) == (7, 4)


@pytest.mark.parametrize("again", [{}, {"step": 1.1, "delay": 100}])
def test_a_front_end_that_starts_over_starts_a_new_graph(again):
    rig = send_edges(send_edges(Rig(), CHAIN), CHAIN, **again)
    assert (len(rig.journal.graphs), len(rig.written(records.Odometry))) == (2, 6)


def test_edges_may_name_their_keyframes_by_time():
    rig = Rig()
    for k in range(3):
        rig.receive("odometry_edge", constraint(at(k), at(k + 1), (1, 0, 0), seconds=k + 1))
    assert [(each.id, each.stamp) for each in rig.keyframes] == [(k, ns(k)) for k in range(4)]


@pytest.mark.parametrize(
    "settings",
    [
        {"robots": ("a", "a")},
        {"robots": ("a b",)},
        {"datum": (1.0, 2.0)},
        {"datum": (100, 0, 0)},
        {"gnss_offset": (0, 0, math.nan)},
        {"map_frame": ""},
        {"graph_type": "rtabmap", "keyframe_source": "odom"},
    ],
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        StreamConfig(**settings)
