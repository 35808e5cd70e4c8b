"""Nothing is lost, and nothing that is not ours is touched."""

import hashlib
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from pymap3d import enu2geodetic
from stream_kit import Rig, at, circle, closure_on, constraint, fix, imu, line, odom, prior

from robust_backend.config import Config
from robust_backend.errors import InputError
from robust_backend.formats.database.file import read_contents
from robust_backend.formats.database.handle import DatabaseFile
from robust_backend.formats.database.journals import open_journal, solve_database
from robust_backend.geometry import between
from robust_backend.geometry.poses import to_space
from robust_backend.graph import Kind
from robust_backend.stream.log import records
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.status import ERROR, OK

FIXTURE = Path(__file__).with_name("version_1.db")


def kept(path, **settings):
    return Rig(open_journal(StreamConfig(database=str(path), **settings)), **settings)


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def eventful_run():
    """Messages that make every kind of record."""
    yield "loop_closure", closure_on(circle, 2.3, 33.1)
    yield "loop_closure", constraint(0, 999, line(0))
    for tick in range(450):
        seconds = tick / 10
        pose = circle(seconds) if tick < 400 else between(circle(40), circle(seconds))
        yield "odom", odom(seconds, 7 * [0] if tick == 123 else pose)
        if tick % 50 == 1:
            yield "fix", fix(seconds, enu2geodetic(*circle(seconds)[:2], 0, 48, 11, 0), 0.25)
            yield "imu", imu(seconds, to_space(circle(seconds))[3:])
        if tick % 10 == 5 and tick > 320:
            yield "loop_closure", closure_on(circle, seconds - 31, seconds)
    yield "pose_prior", prior(1, circle(1), np.diag(6 * [0.25]))
    yield "loop_closure", constraint(at(5), at(20), line(0))
    yield "vetoed_closure", closure_on(circle, 1.5, 32.5)
    yield "trusted_closure", closure_on(circle, 7, 38)


def feed(rig, messages):
    for role, message in messages:
        rig.receive(role, message)
    return rig


def test_a_run_resumed_at_any_point_leaves_the_same_log(tmp_path):
    messages = list(eventful_run())
    feed(kept(tmp_path / "whole.db"), messages).close()
    whole = read_contents(tmp_path / "whole.db").log
    for cut in (1, 3, 77, 132, 133, 340, 440, len(messages) - 2):
        path = tmp_path / f"{cut}.db"
        feed(kept(path), messages[:cut]).close()
        feed(kept(path), messages[cut:]).close()
        assert read_contents(path).log == whole, cut
    assert not list(tmp_path.glob("*.db-*"))


def test_a_resumed_graph_is_solved_before_any_pose_goes_out(tmp_path):
    first = kept(tmp_path / "run.db").drive(lambda t: line(1.01 * t), 0, 20)
    first.receive("trusted_closure", closure_on(line, 0, 20))
    first.close()
    again = kept(tmp_path / "run.db").drive(lambda t: line(1.01 * t), 15, 21)
    assert again.corrected() is None
    again.solver.work()
    assert again.corrected().pose[0] == pytest.approx(21.01, abs=0.01)
    assert again.segments == 1
    again.close()


@pytest.mark.parametrize("route", [lambda t: line(t - 12), lambda t: (t, 40, 0)])
def test_a_robot_resumed_somewhere_else_starts_a_segment(tmp_path, route):
    kept(tmp_path / "run.db").drive(line, 0, 10).close()
    again = kept(tmp_path / "run.db").drive(route, 12, 14)
    again.close()
    assert again.segments == 2


def test_the_default_file_appears_at_the_first_input_and_reset_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    assert open_journal(StreamConfig(persist=False)) is None
    open_journal(StreamConfig()).close()
    assert not list(tmp_path.iterdir())
    rig = kept("").drive(line, 0, 2)
    wait_until(lambda: int(rig.status("database").values["size (bytes)"]))
    rig.reset()
    rig.drive(line, 5, 6).close()
    logs = [read_contents(path).log for path in sorted(tmp_path.glob("robust_backend/*"))]
    assert [sum(isinstance(each, records.Keyframe) for each in log) for log in logs] == [5, 3]


def test_two_nodes_cannot_share_a_file(tmp_path):
    first = kept(tmp_path / "run.db")
    with pytest.raises(InputError, match="in use"):
        kept(tmp_path / "run.db")
    first.close()
    kept(tmp_path / "run.db").close()


def execute(statement):
    def spoil(path):
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(statement)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (execute("PRAGMA user_version = 3"), "newer"),
        (execute("PRAGMA application_id = 0"), "not a robust_backend database"),
        (execute("UPDATE records SET checksum = 0"), "no keyframe is intact"),
        (execute("UPDATE settings SET value = 2 WHERE name = 'dimension'"), "dimension 2"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "corrupt"),
        (lambda path: path.write_text("my notes\n" * 100), "corrupt"),
        (lambda path: path.write_text("x"), "corrupt"),
    ],
)
def test_a_file_that_cannot_be_resumed_is_refused_and_untouched(tmp_path, spoil, cause):
    path = tmp_path / "run #1?.db"
    kept(path).drive(line, 0, 20).close()
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        kept(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def fill_disk(monkeypatch, folder):
    """Databases in a folder cannot grow beyond the number of pages in the list that is returned."""
    append, limit = DatabaseFile.append, [8]

    def within_limit(self, rows, samples):
        append(self, [], [])
        if folder in self.path.parents:
            self._connection.execute(f"PRAGMA max_page_count = {limit[0]}")
        append(self, rows, samples)

    monkeypatch.setattr(DatabaseFile, "append", within_limit)
    return limit


def test_a_full_disk_is_a_diagnostic_and_loses_nothing_once_there_is_room(tmp_path, monkeypatch):
    limit = fill_disk(monkeypatch, tmp_path)
    rig = kept(tmp_path / "run.db").drive(circle, 0, 100)
    wait_until(lambda: rig.status("database").level == ERROR)
    assert "disk is full" in rig.status("database").message
    limit[0] = 100_000
    wait_until(lambda: rig.status("database").level == OK)
    rig.close()
    again = kept(tmp_path / "run.db")
    again.close()
    assert again.keyframes == rig.keyframes


def test_a_killed_process_keeps_what_it_received_a_second_earlier(tmp_path):
    script = (
        "import sys, time; from test_stream_database import *\n"
        "rig = feed(kept(sys.argv[1]), eventful_run()); time.sleep(1); print(flush=True); input()"
    )
    command = [sys.executable, "-c", script, str(tmp_path / "run.db")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parent, **pipes) as process:
        process.stdout.readline()
        process.kill()
    again, whole = kept(tmp_path / "run.db"), feed(Rig(), eventful_run())
    again.close()
    assert again.solved().result.poses == pytest.approx(whole.solved().result.poses)


def test_the_version_1_fixture_opens_solves_and_resumes(tmp_path):
    """The fixture is `eventful_run` as the first release stored it. It must never change."""
    solution = solve_database(FIXTURE, Config(learn_noise=False))
    result = solution.result
    closures = [result.status[row] for row in np.flatnonzero(result.kinds == Kind.CLOSURE)]
    assert closures == ["rejected"] + 13 * ["accepted"] + ["rejected", "accepted"]
    assert set(result.kinds.tolist()) == set(Kind)
    assert solution.datum[:2] == pytest.approx((48, 11), abs=1e-5)
    truth = np.array([circle(each) for each in solution.seconds - solution.seconds[0]])
    assert result.poses[:, :2] == pytest.approx(truth[:, :2], abs=0.2)

    again = kept(shutil.copy(FIXTURE, tmp_path))
    again.drive(lambda t: between(circle(40), circle(t)), 45, 47, rate=10)
    again.receive("loop_closure", closure_on(circle, 15.2, 46.3))
    again.close()
    assert again.segments == 2
    assert again.verdicts(Kind.CLOSURE)[-1] == "accepted"
    assert hashlib.sha256(FIXTURE.read_bytes()).hexdigest().startswith("18a3f0a723bd8e42")
