"""kill -9 at random moments."""

import random
import time

import pytest

pytest.importorskip("rclpy")

from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message

from robust_backend import Config, simulation
from robust_backend.drivers.playback import world_messages
from robust_backend.formats.database.file import read_contents, read_samples, reading
from robust_backend.stream.log import records
from robust_backend.stream.pipeline import Pipeline
from robust_backend.stream.settings import StreamConfig

KILLS = 8
PERIOD = 0.02  # seconds between two messages
FREQUENT_CHECKPOINTS = """
    from robust_backend.stream import pipeline
    pipeline.CHECKPOINT_EVERY = 5
"""


def stored(database):
    """The stamps of the odometry, and the number of closures, that the file holds."""
    contents = read_contents(database)
    if contents is None:
        return set(), 0
    samples = b"".join(batch.data for batch in read_samples(database))
    kinds = [type(record) for record in contents.log]
    closures = sum(
        sign * kinds.count(kind)
        for sign, kind in ((1, records.Closure), (1, records.Waiting), (-1, records.Released))
    )
    return {sample[0] for sample in records.SAMPLE.iter_unpack(samples)}, closures


def uninterrupted(messages):
    pipeline = Pipeline(StreamConfig(dimension=2), Config())
    for message in messages:
        pipeline.receive(message.topic, deserialize_message(message.data, Odometry))
    solution = pipeline.optimize()
    pipeline.solver.work()
    return solution.result()


def test_a_killed_node_loses_less_than_a_second_and_resumes_the_same_map(new_rig, tmp_path):
    scenario = simulation.Scenario(route="corridors", poses=400)
    world = simulation.scattered(simulation.simulate(scenario, seed=3), 0.2)
    messages = list(world_messages(world, rate=3.0))
    database, chance, kept, checked = tmp_path / "map.db", random.Random(0), 0, 0
    settings = ("dimension=2", f"database={database}")

    for _ in range(KILLS):
        with new_rig() as rig:  # a new domain, where no ghost of the last node seems to listen
            rig.prepare_nodes(FREQUENT_CHECKPOINTS)
            process = rig.start(*settings)
            moments = send_for(rig, messages[kept:], chance.uniform(0.0, 1.8))
            process.child.kill()
            killed = time.monotonic()
            process.child.wait()
        due = sum(moment < killed - 1.0 for moment in moments)
        stamps, closures = stored(database)
        assert len(stamps) + closures >= kept + due
        kept = len(stamps) + closures
        assert stamps == {each.stamp for each in messages[:kept] if each.topic == "odom"}
        checked += due
    assert checked > 0 and 0 < kept < len(messages)

    with reading(database) as connection:
        assert connection.execute("SELECT 1 FROM checkpoint").fetchone()

    rig = new_rig()
    rig.start(*settings)
    rig.player.play(messages[kept:], rate=200)
    rig.settle()
    expected, (stamps, poses) = uninterrupted(messages), rig.path()
    assert stamps == pytest.approx(expected.seconds, abs=1e-5)
    assert poses[:, :2] == pytest.approx(expected.result.poses[:, :2], abs=1e-4)
    assert rig.table("edges")["status"].tolist() == expected.result.status_codes.tolist()


def send_for(rig, messages, seconds):
    """Send at a steady pace, and return when each message left."""
    moments = []
    for message in messages[: 2 + int(seconds / PERIOD)]:
        rig.send(message.topic, message.data)
        if not moments:  # from here on, what is sent has arrived, and the solver is at work
            rig.received()
            rig.wait(lambda: rig.client.values("solver")["backlog"] == "0", "the resumed map")
        moments.append(time.monotonic())
        time.sleep(PERIOD)
    return moments
