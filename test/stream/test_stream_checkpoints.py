"""A resume from a checkpoint gives what replaying the log gives, and no crash spoils the file."""

import hashlib
import os
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from stream_kit import Rig, circle, closure_on, constraint, line
from test_stream_database import FIXTURE, eventful_run, execute, feed, wait_until

from robust_backend import Config, Kind
from robust_backend import simulation as sim
from robust_backend.formats.database import checkpoint as database_checkpoint
from robust_backend.formats.database.file import read_contents, read_samples, wal_of
from robust_backend.formats.database.journals import open_journal, solve_database
from robust_backend.geometry.poses import to_space
from robust_backend.simulation.routes import AISLES_LAP
from robust_backend.stream import pipeline
from robust_backend.stream.fields import SECOND
from robust_backend.stream.log import checkpoints, records
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.status import WARN

VERSION_2 = Path(__file__).with_name("version_2.db")


@pytest.fixture(autouse=True)
def often(monkeypatch):
    monkeypatch.setattr(pipeline, "CHECKPOINT_EVERY", 7)


def resumed(path, config=None, **settings):
    config = config or Config()
    journal = open_journal(StreamConfig(database=str(path), **settings), None, config)
    rig = Rig(journal, config, database=str(path), **settings)
    rig.replayed = rig.solver.backlog
    return rig


def ended(rig):
    rig.solver.work()
    assert not rig.solver.faults and not rig.counted("unusable"), rig.lines
    rig.close()
    return rig


def live(rig):
    future = rig.snapshot()
    rig.solver.work()
    return future.result()


def assert_same_map(first, second, tolerance=1e-3):
    assert np.array_equal(first.stamps, second.stamps) and first.datum == second.datum
    assert first.result.status == second.result.status
    assert np.array_equal(first.result.pairs, second.result.pairs)
    assert first.result.poses == pytest.approx(second.result.poses, abs=tolerance)
    assert first.result.weights == pytest.approx(second.result.weights, abs=10 * tolerance)


def mapped(path):
    return ended(feed(resumed(path), eventful_run()))


def test_a_run_resumed_at_any_point_leaves_the_same_log_and_map(tmp_path, monkeypatch):
    monkeypatch.setattr("robust_backend.formats.database.resuming._LAST_ROWS", 1)
    messages, whole = list(eventful_run()), mapped(tmp_path / "whole.db")
    for every, cut in enumerate((77, 128, 132, 133, 340, 420, 440, len(messages) - 2)):
        monkeypatch.setattr(pipeline, "CHECKPOINT_EVERY", 1 + every % 3)
        path = tmp_path / f"{cut}.db"
        ended(feed(resumed(path), messages[: cut - 70]))  # so the samples are in several rows
        ended(feed(resumed(path), messages[cut - 70 : cut]))
        again = ended(feed(resumed(path), messages[cut:]))
        assert again.replayed < 6
        assert read_contents(path).log == read_contents(whole.journal.path).log, cut
        assert_same_map(live(again), live(whole))
        assert again.intake.ledger.references == whole.intake.ledger.references


def test_a_map_with_retired_poses_resumes_and_carries_on(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "CHECKPOINT_EVERY", 1000)
    monkeypatch.setattr(checkpoints, "_LARGE", 1000)
    scenario = sim.Scenario("aisles", 2, 14 * AISLES_LAP, 0.02, 0.004, closure_rate=0.8)
    graph = sim.scattered(sim.simulate(scenario), 0.1).graph
    messages = [
        (
            "loop_closure" if kind else "odometry_edge",
            constraint(i, j, measurement, np.diag([9e-4] * 3 + [1e-4] * 3), max(i, j)),
        )
        for (i, j), kind, measurement in zip(graph.pairs.tolist(), graph.kinds, graph.measurements)
    ]
    cut, path = 3 * len(messages) // 4, tmp_path / "map.db"
    before = live(ended(feed(resumed(path, dimension=2), messages[:cut])))
    again = resumed(path, dimension=2)
    assert_same_map(live(again), before, 0.01)
    health = again.solver.state.health
    assert again.replayed < 1003 and health.active_poses < 0.7 * health.poses

    i, j = graph.pairs[graph.kinds == Kind.CLOSURE][200].tolist()
    later = [*messages[cut:], ("vetoed_closure", constraint(i, j, line(0)))]
    whole = live(feed(Rig(dimension=2), messages[:cut] + later))
    assert_same_map(live(ended(feed(again, later))), whole, 0.01)
    assert ended(resumed(path, dimension=2)).replayed == 2  # the checkpoint, and its end


def test_a_chunk_that_has_not_changed_is_not_copied_again():
    state = np.arange(1_000_000.0)
    first = database_checkpoint.draft_of(
        checkpoints.Checkpoint("", 0, [], checkpoints.dump(state)), set()
    )
    state[-1] = 0
    second = database_checkpoint.draft_of(
        checkpoints.Checkpoint("", 0, [], checkpoints.dump(state)), first.digests
    )
    assert len(first.missing) > 30 and len(second.missing) == 1


@pytest.mark.parametrize("change", ["settings", "code", "chunk", "manifest", "classes"])
def test_a_checkpoint_that_does_not_suit_is_passed_over_and_replaced(tmp_path, monkeypatch, change):
    path, config = tmp_path / "map.db", Config(learn_noise=change != "settings")
    mapped(path)
    if change == "code":
        monkeypatch.setattr(checkpoints, "_CODE_DIGEST", "another release")
    elif change == "chunk":
        execute("UPDATE chunks SET data = zeroblob(9) WHERE rowid % 2")(path)
    elif change == "manifest":
        execute("UPDATE checkpoint SET checksum = 0")(path)
    with monkeypatch.context() as patch:
        if change == "classes":
            patch.setattr(checkpoints, "_OWN_MODULES", ("stream.names", "stream.log.records"))
        again = resumed(path, config)
        assert_same_map(live(again), live(feed(Rig(config=config), eventful_run())))
        assert again.counted("unusable") if change == "classes" else again.replayed > 100
        again.close()
    assert ended(resumed(path, config)).replayed < 10


@pytest.mark.parametrize("named", [os.system, pipeline.Pipeline, checkpoints.dump, np.load])
def test_a_checkpoint_cannot_name_other_code(named):
    with pytest.raises(pickle.UnpicklingError, match="may not hold"):
        checkpoints.load([pickle.dumps(named)])


def test_a_crash_at_any_statement_leaves_a_file_that_resumes(tmp_path, monkeypatch):
    """What `kill -9` leaves is the files as they are. This run also migrates from version 1."""
    path, crashes, connect = Path(shutil.copy(FIXTURE, tmp_path)), {}, sqlite3.connect

    def copy_files(statement):
        files = [each.read_bytes() if each.exists() else b"" for each in (path, wal_of(path))]
        crashes[hashlib.sha256(b"".join(files)).digest()] = files

    def watched(address, **options):
        connection = connect(address, **options)
        if "mode=rw" in address:
            connection.execute("PRAGMA cache_size = 1")  # so half a transaction reaches the disk
            connection.set_trace_callback(copy_files)
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", watched)
        patch.setattr(pipeline, "CHECKPOINT_EVERY", 1)
        rig = resumed(path)
        for start in (2, 3):
            rig.receive("loop_closure", closure_on(circle, start, start + 31))
            rig.solver.work()
            wait_until(lambda: rig.journal._stores[0].checkpoints.pending is None)
        rig.close()
    old, new, seen = read_contents(FIXTURE).log, read_contents(path).log, set()
    for number, (main, wal) in enumerate(crashes.values()):
        left = tmp_path / f"{number}.db"
        left.write_bytes(main)
        if wal:
            wal_of(left).write_bytes(wal)
        log = read_contents(left).log
        assert len(log) >= len(old) and log == new[: len(log)]
        assert list(read_samples(left)) == list(read_samples(FIXTURE))
        again = ended(resumed(left))
        seen.add((again.replayed < 10, len(log)))
        assert_same_map(live(again), live(ended(resumed(left))))
        assert len(live(again).result.pairs) - len(log) == len(live(rig).result.pairs) - len(new)
    assert {(False, len(old)), (True, len(new) - 1), (True, len(new))} <= seen


def test_a_file_that_is_overwritten_after_a_resume_is_written_again(tmp_path):
    path = tmp_path / "map.db"
    mapped(path)
    log, again = read_contents(path).log, resumed(path)
    wait_until(lambda: again.journal._stores[0]._backup.is_whole)
    os.truncate(path, 0)
    wait_until(lambda: "written again" in again.status("database").message)
    ended(again)
    assert read_contents(path).log == log


def test_damage_before_the_checkpoint_is_found_and_the_map_stays_whole(tmp_path):
    before = live(mapped(tmp_path / "map.db"))
    execute("UPDATE records SET checksum = 0 WHERE sequence = 20")(tmp_path / "map.db")
    again = resumed(tmp_path / "map.db")
    wait_until(lambda: again.status("database").level == WARN)
    assert "older records" in again.status("database").message
    assert_same_map(live(ended(again)), before)


def test_damage_to_a_free_page_is_salvaged_so_that_later_input_is_kept(tmp_path):
    path = tmp_path / "map.db"
    count = len(mapped(path).keyframes)
    execute("CREATE TABLE spare AS SELECT zeroblob(50000)")(path)
    execute("DROP TABLE spare")(path)
    data = bytearray(path.read_bytes())
    trunk = 4096 * (int.from_bytes(data[32:36], "big") - 1)
    data[trunk : trunk + 8] = 8 * b"\xff"
    path.write_bytes(data)
    ended(resumed(path).drive(line, 100, 110))
    assert len(ended(resumed(path)).keyframes) == count + 21


def test_a_checkpoint_beyond_the_end_of_the_log_is_not_used(tmp_path):
    path = tmp_path / "map.db"
    mapped(path)
    execute("DELETE FROM records WHERE sequence > 100")(path)
    assert ended(resumed(path)).replayed > 90


def test_after_a_fault_only_the_next_graph_gets_checkpoints(tmp_path):
    rig = resumed(tmp_path / "map.db")
    rig.solver.submit([records.Override(1, 2, trusted=True)])  # of a closure that never came
    rig.drive(line, 0, 10).solver.work()
    kept = rig.reset()
    rig.drive(line, 20, 30).solver.work()
    rig.close()
    assert rig.solver.faults == 1
    assert (
        ended(resumed(kept.result())).replayed
        > 40
        > 10
        > ended(resumed(tmp_path / "map.db")).replayed
    )


def test_localising_starts_from_the_checkpoint(tmp_path):
    before = live(mapped(tmp_path / "map.db"))
    again = resumed(tmp_path / "map.db", localize=True)
    assert again.replayed < 10
    assert_same_map(live(ended(again)), before)


def test_the_file_of_version_2_opens_whole(tmp_path):
    """It holds `eventful_run`, and a checkpoint of the code that wrote it."""
    with closing(sqlite3.connect(f"{VERSION_2.as_uri()}?immutable=1", uri=True)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (2,)
        assert connection.execute("SELECT count(*) FROM checkpoint").fetchone() == (1,)
    again = resumed(shutil.copy(VERSION_2, tmp_path))
    assert_same_map(live(ended(again)), live(feed(Rig(), eventful_run())))
    solution = solve_database(VERSION_2, Config())
    truth = [to_space(circle((each - solution.stamps[0]) / SECOND)) for each in solution.stamps]
    assert solution.result.poses[:, :2] == pytest.approx(np.array(truth)[:, :2], abs=0.2)
