"""Candidates, pose queries and moved keyframes."""

import numpy as np
import pytest
from bag_kit import timed, write
from stream_kit import TIGHT, Rig, assert_same_pose, at, circle, constraint, ns, odom
from test_stream_localisation import LAP, Run, stored  # noqa: F401

from robust_backend.formats.bags.reader import Bag
from robust_backend.formats.bags.wiring import wire
from robust_backend.geometry import between, inverse
from robust_backend.geometry.conventions import covariance_from_ros
from robust_backend.geometry.poses import IDENTITY, distance, to_space
from robust_backend.stream.intake import questions
from robust_backend.stream.outputs.moved_keyframes import MovedKeyframes
from robust_backend.stream.settings import StreamConfig

both = pytest.mark.parametrize("dimension", [2, 3])


def seen(start, end):
    return between(to_space(circle(start)), to_space(circle(end)))


def edges(rig, start, end, robot=0):
    for k in range(start, end):
        rig.receive("odometry_edge", constraint(k, k + 1, seen(k, k + 1), seconds=k + 1), robot)
    return rig


def ask(rig, parent, child):
    """The answer, or else the reason, or None while the query waits."""
    rig.solver.work(), rig.solver.events()
    rig.receive("pose_query", constraint(parent, child, IDENTITY, seconds=77))
    return outcome(rig)


def outcome(rig):
    rig.solver.work()
    assert not rig.solver.faults, rig.lines
    reasons = [each.values["reason"] for each in rig.solver.events() if "pose_query" in each.name]
    found = [*reasons, *rig.solver.answers]
    rig.solver.answers.clear()
    assert len(found) <= 1
    return found[0] if found else None


@both
def test_candidates_come_as_closures_and_only_while_wanted(dimension):
    rig = edges(Rig(dimension=dimension), 0, 33)
    rig.candidate_reach = lambda: 1.0
    edges(rig, 33, 34).solver.work()
    backend, found = rig.solver._mapper.backend, list(rig.solver.candidates)
    assert [each.names for each in found] == [(str(k), "34") for k in backend.candidates(34, 1.0)]
    best = found[0]
    assert best.names[0] == "3" and best.stamp == ns(34)
    assert_same_pose(best.pose, seen(3, 34))
    own = covariance_from_ros(best.covariance, best.pose)
    axes = np.ix_(*2 * [[0, 1, 5] if dimension == 2 else range(6)])
    assert own[axes] == pytest.approx(backend.predict(3, 34)[1], abs=1e-12)
    rig.receive("loop_closure", constraint(*best.names, best.pose, best.covariance))
    assert rig.verdicts(1) == ["accepted"]


def test_names_have_their_robots_and_an_unplaced_robot_gets_reasons():
    rig = Rig(robots=("a", "b"))
    rig.candidate_reach = lambda: 0.7
    edges(edges(rig, 0, 10), 0, 40, robot=1).solver.work()
    assert not rig.solver.candidates
    assert "not placed" in ask(rig, "map", "b/3") and "not placed" in ask(rig, "a/3", "b/3")
    assert_same_pose(ask(rig, "b/1", "b/3").pose, seen(1, 3))
    rig.receive("trusted_closure", constraint("a/0", "b/0", IDENTITY))
    edges(rig, 40, 41, robot=1).solver.work()
    assert {("a/10", "b/41"), ("b/10", "b/41")} <= {each.names for each in rig.solver.candidates}


@both
@pytest.mark.parametrize("start, end", [(2.0, 9.0), (9.33, 2.71), (4.1, 4.3), (19.9, 20.0)])
def test_a_query_by_time_follows_the_odometry_between_keyframes(dimension, start, end):
    rig = Rig(dimension=dimension).drive(circle, 0, 20)
    answer = ask(rig, at(start), at(end))
    assert answer.names == (at(start), at(end)) and answer.stamp == ns(77)
    assert_same_pose(answer.pose, seen(start, end), 1e-3)
    yaw = rig.settings.rotation_noise**2 + rig.settings.turn_noise**2 / 5
    assert 0.99 * abs(end - start) < answer.covariance[5, 5] / yaw < abs(end - start) + 1.1


def test_the_map_may_be_either_name():
    rig = Rig(map_frame="site").drive(circle, 0, 20)
    answer, corrected = ask(rig, "map", at(20)), rig.corrected()
    assert_same_pose(answer.pose, corrected.pose)
    assert answer.covariance == pytest.approx(corrected.covariance, abs=1e-5)
    back = ask(rig, at(20), "site")
    assert_same_pose(back.pose, inverse(answer.pose))
    assert back.covariance == pytest.approx(ask(rig, at(20), "0").covariance, abs=1e-9)


def test_odom_answers_for_a_time_after_the_front_ends_last_keyframe():
    rig = edges(Rig(keyframe_source="odometry_edge").drive(circle, 0, 7.5), 0, 5)
    assert_same_pose(ask(rig, "2", at(7.25)).pose, seen(2, 7.25))


def test_a_query_waits_a_moment_for_its_keyframe(monkeypatch):
    rig = edges(Rig(), 0, 5)
    monkeypatch.setattr(questions, "PATIENCE", 1000.0)
    assert ask(rig, "1", "6") is None
    assert_same_pose(outcome(edges(rig, 5, 6)).pose, seen(1, 6))


@pytest.mark.parametrize(
    "names, cause",
    [
        (("1", "99"), "99 has not come"),
        (("1", at(500)), "has not come"),
        ((at(-50), "1"), "is not within"),
        (("base_link", "1"), "neither a keyframe id"),
        (("", ""), "neither a keyframe id"),
        (("map", "map"), "both names"),
        (("r2/1", "1"), "not in robots"),
    ],
)
def test_a_query_that_cannot_be_answered_gets_a_reason(names, cause, monkeypatch):
    monkeypatch.setattr(questions, "PATIENCE", 0.0)
    assert cause in ask(edges(Rig(), 0, 5), *names)


def test_a_query_is_not_stored_and_does_not_change_the_map():
    rig = edges(Rig(), 0, 5)
    rig.solver.work()
    before = len(rig.journal.graphs[0]), rig.solver.revision
    assert ask(rig, "1", "2").names == ("1", "2")
    assert (len(rig.journal.graphs[0]), rig.solver.revision) == before


def test_a_localising_robot_is_told_where_to_match_once_it_is_placed(stored):  # noqa: F811
    run = Run(stored)
    run.rig.candidate_reach = lambda: 1.0
    run.drive(2, matches=False)
    assert not run.rig.solver.candidates and "not placed" in ask(run.rig, "map", at(run.time))
    assert_same_pose(ask(run.rig, at(run.time - 1), at(run.time)).pose, seen(0, 1.01), 1e-3)
    found = list(run.drive(10).rig.solver.candidates)
    result = run.rig.solver.solution().result
    last = [each for each in found if each.names[1] == found[-1].names[1]]
    here = to_space(circle(run.place - (ns(run.time) - last[0].stamp) / 1e9))
    assert 1 <= len(last) <= 3 and distance(last[0].pose, IDENTITY) < 0.4
    for each in last:
        assert_same_pose(each.pose, between(to_space(result.poses[int(each.names[0])]), here), 0.05)
    assert_same_pose(ask(run.rig, "map", at(run.time - 1)).pose, circle(run.place - 1), 0.05)
    answer = ask(run.rig, at(3), at(run.time))
    assert_same_pose(answer.pose, seen(3, run.place), 0.05)
    assert 0 < answer.covariance[0, 0] < 0.01


def moved(rig, moves):
    rig.solver.work()
    return moves.tables(rig.solver.solution())


def test_a_mapper_that_takes_only_the_moved_keyframes_stays_close_to_the_map():
    rig, moves, drawn, sent = Rig(dimension=2), MovedKeyframes(), {}, []
    for k in range(120):
        rig.receive("odometry_edge", constraint(k, k + 1, seen(0, 1.004), seconds=k + 1))
        if k > 40 and k % 3 == 0:
            rig.receive("loop_closure", constraint(k - 31, k, seen(0, 31), 10 * TIGHT))
        (table,) = moved(rig, moves)
        drawn |= {int(row["id"]): (row["x"], row["y"]) for row in table}
        poses = rig.solver.solution().result.poses
        assert np.linalg.norm(np.array(list(drawn.values())) - poses[:, :2], axis=1).max() < 0.0201
        sent.append(len(table))
    assert sent[1:40] == 39 * [1] and max(sent) > 20 and not moved(rig, moves)
    rig.reset()
    assert [len(table) for table in moved(edges(rig, 0, 2), moves)] == [0, 3]


def test_replay_does_not_take_recorded_questions_and_answers_for_closures(tmp_path):
    question = constraint("1", "2", IDENTITY)
    topics = ["/pose_query", "/slam/pose_answer", "/slam/candidates", "/places"]
    messages = [timed("/odom", odom(0, circle(0))), *(timed(topic, question) for topic in topics)]
    write(tmp_path / "bag", messages)
    with Bag([tmp_path / "bag"]) as bag:
        assert set(wire(bag, StreamConfig(), {}).inputs) == {"/odom", "/places"}


def test_a_waiting_query_ends_with_its_graph():
    rig = edges(Rig(), 0, 5)
    assert ask(rig, "1", "6") is None
    rig.reset()
    assert "has not come" in outcome(edges(rig, 0, 8))
