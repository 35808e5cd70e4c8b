"""A clock that steps costs no map. A bag that loops, or a simulator that restarts, begins one."""

import numpy as np
import pytest
from stream_kit import (
    T0,
    Rig,
    assert_same_pose,
    at,
    circle,
    closure_on,
    constraint,
    header,
    line,
    ns,
    odom,
    prior,
)
from test_stream_database import kept
from test_stream_front_ends import rtabmap_message

from robust_backend.geometry import between
from robust_backend.geometry.poses import to_space
from robust_backend.graph import Kind
from robust_backend.stream.fields import SECOND
from robust_backend.stream.log import records

BOOT = -T0 // SECOND + 20  # twenty seconds into 1970


def behind(route, seconds):
    """The route, by a clock that is so much behind."""
    return lambda reading: route(reading + seconds)


def drive_behind(rig, route, start, end, seconds, **options):
    return rig.drive(behind(route, seconds), start - seconds, end - seconds, **options)


@pytest.mark.parametrize("simulated", [False, True])
@pytest.mark.parametrize("step", [2, 19, 100, 86_400])
def test_a_step_back_changes_nothing_but_the_stamps(step, simulated):
    rig = Rig(simulated=simulated).drive(circle, 0, 20)
    drive_behind(rig, circle, 20.05, 40, step)
    steady, solution = Rig().drive(circle, 0, 40).solved(), rig.solved()
    assert solution.result.poses == pytest.approx(steady.result.poses, abs=1e-9)
    assert (solution.stamps == steady.stamps - step * SECOND * (steady.stamps > ns(20))).all()
    assert (rig.ended, rig.segments, rig.weak_edges()) == ([], 1, [])
    assert (rig.corrected().stamp, rig.corrected().placed) == (ns(40 - step), True)
    assert dict(rig.tally.counts) == {"the clock stepped, and the map carries on": 1}


@pytest.mark.parametrize(("speed", "rate"), [(1, 20), (2, 50), (15, 10)])
@pytest.mark.parametrize("step", [0.2, 0.5, 0.9, 1.0, 1.1, 1.2])
def test_a_step_too_small_to_count_costs_no_distance(step, speed, rate):
    def route(seconds):
        return circle(speed * seconds, radius=2 * speed)

    rig = Rig().drive(route, 0, 10, rate=rate)
    drive_behind(rig, route, 10 + 1 / rate, 20, step, rate=rate)
    assert (rig.segments, rig.weak_edges()) == (1, [])
    rig.solved()
    assert_same_pose(rig.corrected().pose, route(20), 1e-6)


def test_a_jump_after_a_late_sample_still_starts_a_segment():
    rig = Rig().drive(line, 0, 10).drive(line, 9.1, 9.1)
    assert rig.drive(lambda t: line(t + 2), 10.05, 12).segments == 2


def test_a_parked_robot_whose_clock_steps_keeps_its_map_and_its_pose():
    rig = Rig().drive(line, 0, 10).drive(lambda t: line(10), 10.05, 30)
    rig.drive(lambda t: line(10), 20, 21)
    assert (len(rig.keyframes), rig.corrected().stamp) == (21, ns(21))


def test_one_robot_of_a_fleet_steps_back_or_reboots():
    rig = Rig(robots=("a", "b", "c"))
    for robot in range(3):
        rig.drive(line, 0, 20, robot=robot)
    rig.drive(line, 20.05, 30)
    drive_behind(rig, line, 20.05, 30, 2, robot=1)
    rig.drive(lambda t: line(t + 50), -50, -40, robot=2)
    tracks = rig.intake.ledger.tracks
    assert [len(track.keyframes) for track in tracks] == [61, 61, 62]
    assert (len(rig.journal.graphs), rig.segments) == (1, 4)


def test_closures_and_references_name_times_on_either_side_of_a_step():
    rig = drive_behind(Rig().drive(line, 0, 30), line, 30.05, 50, 10)
    for parent, child, metres in [(5, 35, 40), (19.2, 40, 30.8), (10, 40.5, 40.5)]:
        rig.receive("loop_closure", constraint(at(parent), at(child), line(metres)))
    rig.receive("pose_prior", prior(39, line(49)))
    drive_behind(rig, line, 50.05, 51, 10)
    keyframes = rig.intake.ledger.keyframes
    assert len(rig.written(records.Closure)) == 3
    for closure in rig.written(records.Closure):
        ends = (keyframes[closure.from_id].pose, keyframes[closure.to_id].pose)
        assert_same_pose(closure.measurement, between(*ends))
    (reference,) = rig.written(records.PosePrior)
    assert_same_pose(reference.pose, keyframes[reference.id].pose)

    rig.receive("loop_closure", constraint(at(25), at(40), line(20)))  # at 25 m, or at 35 m?
    assert (len(rig.written(records.Closure)), rig.counted("its time is in doubt")) == (3, 1)


@pytest.mark.parametrize("boot", [-40, 30, BOOT])
def test_a_robot_that_boots_with_its_clock_behind_is_placed_in_the_resumed_map(tmp_path, boot):
    kept(tmp_path / "m.db").drive(circle, 0, 60).close()
    rig = kept(tmp_path / "m.db")
    for tick in range(161):
        seconds = tick / 8
        rig.receive("odom", odom(boot + seconds, between(circle(3), circle(3 + seconds))))
        if tick % 16 == 8:
            closure = constraint(at(3 + seconds), at(boot + seconds), line(0))
            rig.receive("loop_closure", closure)
    rig.close()
    assert rig.verdicts(Kind.CLOSURE) == 10 * ["accepted"]
    assert_same_pose(rig.corrected().pose, circle(23), 1e-6)
    assert (rig.corrected().stamp, rig.corrected().placed) == (ns(boot + 20), True)
    again = kept(tmp_path / "m.db")
    again.close()
    assert (again.solved().stamps == rig.solved().stamps).all()
    assert (again.segments, len(list(tmp_path.iterdir()))) == (2, 1)


def test_a_clock_that_starts_in_1970_and_is_then_set_leaves_every_date_usable():
    rig = Rig().drive(line, 0, 10)
    for day in range(1, 8):
        rig.drive(lambda t: line(0), BOOT, BOOT + 2, rate=2)
        rig.drive(lambda t, day=day: line(t - 86_400 * day), 86_400 * day, 86_400 * day + 10)
        rig.receive("loop_closure", constraint(at(5), at(86_400 * day + 5), line(0)))
    assert [each.from_id for each in rig.written(records.Closure)] == 7 * [10]
    assert rig.keyframes[-1].stamp == ns(86_400 * 7 + 10)


@pytest.mark.parametrize("name", [str, None], ids=["ids", "times"])
@pytest.mark.parametrize("step", [5, 100])
@pytest.mark.parametrize("with_odom", [False, True])
def test_a_front_end_whose_clock_steps_carries_on(name, step, with_odom):
    def reading(k):
        return 2 * k - step * (k > 10)

    rig = Rig(keyframe_source="odometry_edge")
    for k in range(1, 21):
        if with_odom:
            drive_behind(rig, line, 2 * k - 1.95, 2 * k, step * (k > 10))
        ends = (name(each) if name else at(reading(each)) for each in (k - 1, k))
        rig.receive("odometry_edge", constraint(*ends, line(2), seconds=reading(k)))
    solution = rig.solved()
    assert solution.result.poses[:, 0] == pytest.approx(2 * np.arange(21))
    assert solution.stamps[1:].tolist() == [ns(reading(k)) for k in range(1, 21)]
    assert (rig.corrected().pose[0], rig.corrected().stamp) == (pytest.approx(40), ns(40 - step))


def test_graph_messages_that_go_back_end_the_graph_only_if_their_ids_do():
    def send(rig, count, reading):
        poses = {k: line(k) for k in range(1, count + 1)}
        message = rtabmap_message(0, poses, [(k, k + 1, line(1)) for k in range(1, count)])
        message.header = header(reading)
        rig.receive("graph", message)

    rig = Rig(graph_type="rtabmap")
    for count in range(2, 21):
        send(rig, count, count - 100 * (count > 10))
    assert (len(rig.solved().stamps), rig.corrected().pose[0]) == (20, pytest.approx(20))
    for count in range(2, 6):
        send(rig, count, count - 200)
    assert (len(rig.journal.graphs), len(rig.keyframes)) == (2, 5)


def parked_then_off(seconds):
    return line(max(0, seconds - 3))


@pytest.mark.parametrize("route", [parked_then_off, lambda t: circle(t * np.pi)])
def test_a_looping_bag_begins_a_new_graph_even_if_it_ends_where_it_began(route):
    rig = Rig().drive(route, 0, 10).drive(route, 0, 10)
    first, second = rig.journal.graphs
    assert first == second


def test_a_looping_bag_whose_start_was_missed_begins_a_new_graph_where_it_was_joined():
    rig = Rig().drive(line, 5, 20).drive(line, 0, 20)
    assert rig.journal.graphs[1:] == Rig().drive(line, 5, 20).journal.graphs


def test_a_restarted_simulator_begins_a_new_graph():
    rig = Rig(simulated=True).drive(circle, 0, 20).drive(line, 0.51, 5, rate=100)
    assert rig.journal.graphs[1:] == Rig().drive(line, 0.51, 5, rate=100).journal.graphs


def test_a_stretch_that_is_sent_again_is_dropped():
    rig = Rig().drive(circle, 0, 20).drive(circle, 10, 40)
    rig.receive("loop_closure", closure_on(circle, 3, 35))
    assert rig.keyframes == Rig().drive(circle, 0, 40).keyframes
    assert_same_pose(rig.corrected().pose, to_space(circle(40)))
