"""Tracking a robot in a stored map."""

import gc
import tracemalloc

import numpy as np
import pytest
from bag_kit import timed, write
from stream_kit import TIGHT, Rig, at, circle, closure_on, constraint, fix, ns, odom, prior

from robust_backend import InputError
from robust_backend.cli.main import main
from robust_backend.formats.database.journals import open_journal
from robust_backend.geometry import between, compose
from robust_backend.geometry.poses import distance, to_space
from robust_backend.stream.log import ledger
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.solving.localisation import tracker
from robust_backend.stream.status import OK, WARN

LAP = 10 * np.pi  # seconds and metres
LATER = 1000  # seconds from the mapping to the run
ELSEWHERE = to_space((7, -3, 2))  # the new odometry's frame


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "map.db"
    rig = Rig(open_journal(StreamConfig(database=str(path)))).drive(circle, 0, 40)
    rig.receive("loop_closure", closure_on(circle, 1, 1 + LAP))
    rig.close()
    return path


class Run:
    """A robot on the mapped circle. `place` is how far round it really is."""

    def __init__(self, path, place=5.0, **settings):
        settings |= {"database": str(path), "localize": True}
        self.rig = Rig(open_journal(StreamConfig(**settings)), **settings)
        self.place, self.time, self.began = place, LATER, LATER

    def drive(self, seconds, matches=True, shift=0.0):
        for _ in range(2 * seconds):
            self.place, self.time = self.place + 0.5, self.time + 0.5
            reckoned = compose(ELSEWHERE, to_space(circle(1.01 * (self.time - self.began))))
            self.rig.receive("odom", odom(self.time, reckoned))
            if matches:
                self.match(shift)
        self.rig.solver.work()
        assert not self.rig.solver.faults, self.rig.lines
        return self

    def match(self, shift=0.0):
        old = round((self.place + shift) % LAP, 1)
        seen = between(to_space(circle(old)), to_space(circle(self.place + shift)))
        self.rig.receive("loop_closure", constraint(at(old), at(self.time), seen, 10 * TIGHT))

    @property
    def error(self):
        return distance(self.rig.corrected().pose, to_space(circle(self.place)))

    @property
    def status(self):
        return self.rig.status("map")


def test_it_is_lost_until_three_matches_agree(stored):
    run = Run(stored).drive(2, matches=False)
    assert not run.rig.corrected().placed and run.status.level == WARN
    assert "lost" in run.drive(1).status.message
    assert run.drive(1).status.level == OK and run.rig.corrected().placed and run.error < 0.05
    assert [each.values["status"] for each in run.rig.solver.events()] == [
        *2 * ["pending"],
        *2 * ["accepted"],
    ]


def test_it_rides_out_false_matches_and_a_short_look_alike(stored):
    run, rng = Run(stored).drive(10), np.random.default_rng(0)
    for _ in range(20):
        run.match(rng.uniform(3, LAP - 3))
        run.match(rng.uniform(3, LAP - 3))
        assert run.drive(1).error < 0.05 and run.status.level == OK
    assert run.drive(5, shift=9).error < 0.2 and "may be lost: 10 matches" in run.status.message
    assert run.rig.corrected().covariance[0, 0] > 5**2
    assert run.drive(5).error < 0.05 and run.status.level == OK


def test_it_finds_itself_after_a_kidnapping(stored):
    run = Run(stored).drive(10)
    run.place += 12
    assert run.drive(3).error > 5 and run.status.level == WARN
    assert run.drive(5).error < 0.05 and run.status.level == OK


@pytest.mark.parametrize("before_odometry", [False, True])
def test_initialpose_places_it_and_matches_can_overrule_that(stored, before_odometry):
    run = Run(stored).drive(0 if before_odometry else 2, matches=False)
    rviz = np.diag([0.25, 0.25, 0, 0, 0, 0.07])
    run.rig.receive("initialpose", prior(0, circle(run.place + 0.5 * before_odometry), rviz))
    assert run.drive(1, matches=False).error < 0.05 and run.status.level == OK
    run.rig.receive("initialpose", prior(0, circle(run.place + 9), rviz))
    assert run.drive(1, matches=False).error > 5 and run.drive(2).error < 0.05


def test_it_says_when_it_has_gone_long_without_matches(stored):
    assert "for lack of matches" in Run(stored).drive(5).drive(120, matches=False).status.message


def test_matches_may_come_late_by_id_and_either_way_round(stored):
    run = Run(stored).drive(6, matches=False)
    kept = run.rig.solver.solution().result
    assert run.rig.keyframes[0].id == len(kept.ids)
    for place, keyframe in enumerate(run.rig.keyframes[:3]):
        truth = to_space(circle(5 + (keyframe.stamp - run.rig.keyframes[0].stamp) / 1e9 + 0.5))
        seen = between(truth, tuple(kept.poses[10 + place]))
        run.rig.receive("loop_closure", constraint(keyframe.id, 10 + place, seen, 10 * TIGHT))
    assert run.drive(0).error < 0.1 and run.rig.corrected().placed


def test_a_front_end_may_number_its_keyframes_from_zero_again(stored):
    rig = Run(stored).rig
    kept = rig.solver.work() and rig.solver.solution().result
    for k in range(6):
        step = between(to_space(circle(k + 9)), to_space(circle(k + 10)))
        rig.receive("odometry_edge", constraint(k, k + 1, step, seconds=k + 1))
        seen = between(tuple(kept.poses[k + 15]), to_space(circle(k + 10)))
        rig.receive("loop_closure", constraint(k + 15, k + 1, seen))
    rig.solver.work()
    assert distance(rig.corrected().pose, to_space(circle(15))) < 0.01


def test_priors_in_the_map_are_used(stored):
    run = Run(stored, use_pose_prior=True).drive(3)
    unsure = run.drive(20, matches=False).rig.corrected().covariance[0, 0]
    position = np.diag([1e-4, 1e-4, 1e-4, 1e9, 1e9, 1e9])
    run.rig.receive("pose_prior", prior(run.time, circle(run.place), position))
    assert run.drive(0).error < 0.03 and run.rig.corrected().covariance[0, 0] < unsure / 10


def test_vague_priors_do_not_protect_a_wrong_pose(stored):
    run = Run(stored, use_pose_prior=True).drive(1, matches=False)
    run.rig.receive("initialpose", prior(0, circle(run.place + 0.5), np.diag(6 * [1e-4])))
    run.place += 3
    for _ in range(8):
        run.drive(1, matches=False).match()
        run.rig.receive("pose_prior", prior(run.time, circle(run.place), np.diag(6 * [25.0])))
    assert run.drive(0).error < 0.05


def test_fixes_are_ignored_in_a_map_that_was_made_without_them(stored):
    run = Run(stored, use_fix=True).drive(5)
    for step in range(10):
        run.drive(1, matches=False).rig.receive("fix", fix(run.time, (48 + 1e-5 * step, 11, 0)))
    assert run.drive(0).error < 0.2 and run.rig.counted("made without GNSS") == 10


def test_matches_name_the_stored_map_by_time_after_a_step_of_the_clock(stored):
    run = Run(stored).drive(5)
    run.time, run.began = run.time - 500, run.began - 500
    run.drive(3, matches=False).rig.solver.events()
    statuses = [each.values["status"] for each in run.drive(5).rig.solver.events()]
    assert statuses == 10 * ["accepted"] and run.rig.intake.ledger.tracks[0].clock.steps


def test_the_map_and_its_file_never_change(stored):
    before, runs = stored.read_bytes(), [Run(stored), Run(stored)]
    first = runs[0].drive(0).rig.solver.solution().result.poses.copy()
    for run in runs:
        revision = run.drive(5).rig.solver.revision
        run.rig.receive("vetoed_closure", constraint(at(1), at(1 + LAP), (0, 0, 0)))
        assert np.array_equal(run.drive(5, shift=3).rig.solved().result.poses, first)
        run.rig.reset()
        assert run.drive(3).error < 0.05 and run.rig.solver.revision == revision
        run.rig.close()
    assert stored.read_bytes() == before and list(stored.parent.iterdir()) == [stored]


def test_memory_stays_flat(stored, monkeypatch):
    monkeypatch.setattr(ledger, "_REMEMBERED", 40)
    monkeypatch.setattr(tracker, "REMEMBERED", 40)
    run, sizes = Run(stored).drive(50), []
    tracemalloc.start()
    for _ in range(4):
        run.drive(256).rig.solver.events()  # fills a block of the odometry's archive
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[3] < sizes[1] + 30_000 and len(run.rig.keyframes) <= 80 and run.error < 0.05


def test_replay_gives_the_path_in_the_stored_map(stored, tmp_path, capsys):
    run, messages, before = Run(stored), [], stored.read_bytes()
    run.rig.receive = lambda role, message: messages.append(
        timed(role, message, ns(run.time) + len(messages))
    )
    run.drive(10).match(shift=9)
    settings = ["--set", "localize=true", "--set", f"database={stored}"]
    bag, out = write(tmp_path / "bag", messages), tmp_path / "out"
    assert main(["replay", str(bag), "--out", str(out), *settings]) == 0
    stamps, *position = np.loadtxt(out / "trajectory.tum")[3:, :3].T
    truth = [circle(5 + stamp - ns(LATER) / 1e9)[:2] for stamp in stamps]
    assert len(truth) > 5 and np.transpose(position) == pytest.approx(np.array(truth), abs=0.05)
    assert "18 accepted, 2 pending, 1 rejected" in capsys.readouterr().out
    assert stored.read_bytes() == before


def test_what_cannot_be_localised_in_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs the map's file"):
        StreamConfig(localize=True)
    with pytest.raises(InputError, match="no such map"):
        open_journal(StreamConfig(localize=True, database=str(tmp_path / "typo.db")))
    assert not list(tmp_path.iterdir())
