"""The database is deleted, moved, reset, damaged or on a full disk, and the map survives."""

import os
import random
import shutil
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from stream_kit import Rig, assert_same_pose, circle, closure_on, line, odom
from test_stream_database import FIXTURE, eventful_run, execute, feed, fill_disk, kept, wait_until

from robust_backend.config import Config
from robust_backend.errors import BackendError
from robust_backend.formats.database.file import read_contents, read_samples
from robust_backend.formats.database.journals import solve_database
from robust_backend.graph import Kind
from robust_backend.stream.intake.keyframer import Keyframer
from robust_backend.stream.log import records
from robust_backend.stream.status import ERROR, OK, WARN


def keyframes_in(path):
    return [each for each in read_contents(path).log if isinstance(each, records.Keyframe)]


def contents_of(path):
    return read_contents(path).log, b"".join(block.data for block in read_samples(path))


def committed(rig):
    """Wait until the writer has caught up."""
    path = rig.journal.path
    wait_until(lambda: read_contents(path) and len(keyframes_in(path)) == len(rig.keyframes))
    return rig


LOSSES = {
    "deleted": lambda path: path.unlink(),
    "deleted with its log": lambda path: [each.unlink() for each in path.parent.iterdir()],
    "log deleted": lambda path: path.with_name("run.db-wal").unlink(),
    "moved": lambda path: path.rename(path.parent.with_name("moved.db")),
    "folder deleted": lambda path: shutil.rmtree(path.parent),
    "folder moved": lambda path: path.parent.rename(path.parent.with_name("moved")),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("noticed", [True, False], ids=["while running", "at the last moment"])
def test_a_database_that_vanishes_is_written_again_whole(tmp_path, loss, noticed):
    messages, path = list(eventful_run()), tmp_path / "maps/run.db"
    feed(kept(tmp_path / "whole.db"), messages).close()
    rig = committed(feed(kept(path), messages[:300]))
    LOSSES[loss](path)
    if noticed:
        wait_until(lambda: rig.status("database").level == WARN)
        assert "deleted or moved" in rig.status("database").message
        assert keyframes_in(path) == rig.keyframes
    feed(rig, messages[300:]).close()
    assert contents_of(path) == contents_of(tmp_path / "whole.db")
    assert list(path.parent.iterdir()) == [path]


def test_a_resumed_database_that_vanishes_before_any_input_comes_back(tmp_path):
    path = tmp_path / "run.db"
    rig = kept(shutil.copy(FIXTURE, path))
    path.unlink()
    rig.close()
    assert contents_of(path) == contents_of(FIXTURE)


def test_a_file_that_has_taken_the_name_is_left_alone(tmp_path):
    path = tmp_path / "run.db"
    rig = committed(kept(path).drive(line, 0, 5))
    shutil.copy(FIXTURE, tmp_path / "other.db")
    (tmp_path / "other.db").replace(path)
    wait_until(lambda: "another file has taken" in rig.status("database").message)
    rig.drive(line, 5.05, 8).close()
    assert path.read_bytes() == FIXTURE.read_bytes()
    assert keyframes_in(rig.journal.path) == rig.keyframes
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("content", ["nothing", "its first page", "a larger map"])
@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize("noticed", [True, False], ids=["while running", "at the last moment"])
def test_a_file_that_is_overwritten_in_place_costs_no_record(tmp_path, content, resumed, noticed):
    path, larger = tmp_path / "maps/run.db", tmp_path / "larger.db"
    kept(larger).drive(line, 0, 100).close()
    rig = kept(path).drive(circle, 0, 4)
    wait_until(lambda: path.exists() and path.stat().st_size > 4096)
    committed(committed(rig).drive(circle, 4.05, 8))
    if resumed:
        rig.close()
        rig = kept(path)
    written = {
        "nothing": b"",
        "its first page": path.read_bytes()[:4096],
        "a larger map": larger.read_bytes(),
    }[content]
    with path.open("r+b") as stream:
        stream.write(written)
        stream.truncate()
    if noticed:
        wait_until(lambda: rig.status("database").level == WARN)
    rig.drive(circle, 8.05, 12).close()

    assert set(path.parent.iterdir()) == {path, rig.journal.path}
    assert path.read_bytes() == written if written else rig.journal.path == path
    kept(tmp_path / "whole.db").drive(circle, 0, 12).close()
    assert read_contents(rig.journal.path).log == read_contents(tmp_path / "whole.db").log
    again = kept(rig.journal.path).drive(circle, 12.05, 14)
    again.receive("loop_closure", closure_on(circle, 2.2, 13))
    again.close()
    assert (again.segments, again.verdicts(Kind.CLOSURE)) == (1, ["accepted"])
    assert_same_pose(again.corrected().pose, circle(14), 0.02)


def test_a_backup_by_another_program_is_no_mishap(tmp_path):
    path = tmp_path / "run.db"
    rig = kept(path).drive(line, 0, 5)  # not read here, which would drop this process's locks
    wait_until(lambda: path.exists() and path.stat().st_size > 4096)
    before = int(rig.status("database").values["size (bytes)"])
    rig.drive(line, 5.05, 50)
    wait_until(lambda: int(rig.status("database").values["size (bytes)"]) > before)
    backup = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('PRAGMA wal_checkpoint')"
    subprocess.run([sys.executable, "-c", backup, path], check=True)
    path.touch()
    rig.drive(line, 50.05, 55).close()
    assert (rig.status("database").level, keyframes_in(path)) == (OK, rig.keyframes)


def test_a_deleted_file_is_written_again_once(tmp_path):
    path = tmp_path / "run.db"
    rig = committed(kept(path).drive(line, 0, 5))
    path.unlink()
    wait_until(lambda: rig.status("database").level == WARN)
    with path.open("rb") as first:
        rig.close()
        assert os.path.samestat(os.fstat(first.fileno()), path.stat())


def test_the_named_file_holds_the_current_graph_after_each_reset(tmp_path):
    path = tmp_path / "m.db"
    rig = kept(path).drive(line, 0, 10)
    first = rig.reset()
    second = rig.drive(line, 20, 22).reset()
    assert rig.reset().result(20) is None
    assert [len(keyframes_in(each.result(20))) for each in (first, second)] == [21, 5]
    assert read_contents(path) is None
    rig.drive(line, 30, 31).close()
    again = kept(path)
    assert len(again.keyframes) == 3
    assert len(keyframes_in(again.reset().result(20))) == 3
    again.close()
    assert read_contents(path) is None and len(list(tmp_path.iterdir())) == 4


def test_a_reset_on_a_full_disk_loses_neither_graph(tmp_path, monkeypatch):
    limit = fill_disk(monkeypatch, tmp_path)
    rig = kept(tmp_path / "m.db").drive(circle, 0, 100)
    before, old = rig.keyframes, rig.reset().result(20)
    assert rig.drive(line, 200, 202).status("database").level == ERROR
    limit[0] = 100_000
    wait_until(lambda: rig.status("database").level == OK)
    rig.close()
    assert (keyframes_in(old), keyframes_in(tmp_path / "m.db")) == (before, rig.keyframes)


@pytest.mark.parametrize("room_elsewhere", [True, False])
def test_closing_on_a_full_disk_writes_the_map_elsewhere_or_fails(
    tmp_path, monkeypatch, room_elsewhere
):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "full"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "other"))
    fill_disk(monkeypatch, tmp_path / "full" if room_elsewhere else tmp_path)
    rig = committed(kept(tmp_path / "full/m.db").drive(circle, 0, 1)).drive(circle, 1.05, 100)
    with pytest.raises(BackendError, match="whole map is in" if room_elsewhere else "are lost"):
        rig.close()
    rescued = [keyframes_in(path) for path in tmp_path.rglob("rescued*")]
    assert rescued == [rig.keyframes] * room_elsewhere
    assert keyframes_in(tmp_path / "full/m.db") == rig.keyframes[:2]


def cut(count):
    return lambda path: path.write_bytes(path.read_bytes()[:-count])


def wipe_middle_page(path):
    data = path.read_bytes()
    start = data.index(b'{"id":100,') // 4096 * 4096
    path.write_bytes(data[:start] + bytes(4096) + data[start + 4096 :])


@pytest.mark.parametrize(
    ("spoil", "most_lost"),
    [
        (cut(100), 1),
        (cut(10_000), 20),
        (wipe_middle_page, 10),
        (execute("DELETE FROM records WHERE sequence = 3"), 1),
        (execute("UPDATE records SET fields = x'ff' || fields WHERE sequence = 41"), 1),
        (execute("UPDATE samples SET data = substr(data, 1, 50)"), 0),
    ],
)
def test_what_is_intact_in_a_damaged_file_is_resumed_in_a_new_one(tmp_path, spoil, most_lost):
    path = tmp_path / "m.db"
    first = kept(path).drive(circle, 0, 100, rate=4)
    first.close()
    spoil(path)
    damaged = path.read_bytes()

    solution = solve_database(path, Config())
    assert len(solution.stamps) >= len(first.keyframes) - most_lost

    again = kept(path)
    assert set(again.keyframes) <= set(first.keyframes)
    assert len(again.keyframes) == len(solution.stamps)
    assert again.status("database").level == WARN
    assert f"what was intact is in {again.journal.path}" in again.status("database").message
    again.drive(circle, 100.25, 110, rate=4).receive("loop_closure", closure_on(circle, 9, 103))
    again.close()
    solved = again.solved()
    truth = np.array([circle(each) for each in solved.seconds - solved.seconds[0]])
    assert solved.result.poses[:, :2] == pytest.approx(truth[:, :2], abs=0.01)
    assert solved.result.placed.all() and again.verdicts(Kind.CLOSURE) == ["accepted"]

    third = kept(path)
    third.close()
    assert third.keyframes == again.keyframes
    assert path.read_bytes() == damaged and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("seed", range(12))
def test_any_records_may_be_missing(tmp_path, seed):
    path, count = shutil.copy(FIXTURE, tmp_path), len(read_contents(FIXTURE).log)
    lost = tuple(random.Random(seed).sample(range(1, count + 1), count // (2 + seed)))
    execute(f"DELETE FROM records WHERE sequence IN {lost}")(path)
    rig = kept(path).drive(circle, 50, 52)
    rig.close()
    assert len(rig.solved().stamps) == len(rig.keyframes) > 30
    assert not rig.counted("malformed")


def test_after_a_failed_allocation_in_the_intake_nothing_more_is_stored(monkeypatch):
    rig = Rig().drive(line, 0, 4.95)
    stored, add = list(rig.journal.graphs[0]), Keyframer._add_keyframe

    def add_and_fail(*arguments, **options):
        add(*arguments, **options)
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Keyframer, "_add_keyframe", add_and_fail)
        rig.receive("odom", odom(5, line(5)))
    assert rig.drive(line, 5.05, 8).journal.graphs == [stored]
