"""replay.launch.py, with `ros2 bag play` where rosbag2 is installed, and with our own player."""

import os
import sys
import unittest
from collections import Counter
from importlib.util import find_spec

import pytest

pytest.importorskip("launch_ros")
sys.path.insert(0, os.path.dirname(__file__))  # as pytest does, and `launch_test` does not

import launch_testing
from launch_support import Stage, check_exit
from rig import PATIENCE

from robust_backend import Kind, Status, simulation
from robust_backend.drivers.playback import world_messages
from robust_backend.formats.bags.writer import writing_bag

PLAYERS = ["robust-backend", *(["rosbag2"] if find_spec("ros2bag") else [])]
WORLD = simulation.scattered(
    simulation.simulate(simulation.Scenario(route="corridors", poses=200), seed=1), 0.3
)


@pytest.mark.launch_test
@launch_testing.parametrize("player", PLAYERS)
def generate_test_description(player):
    stage = Stage()
    with writing_bag(stage.folder / "bag") as write:
        for message in world_messages(WORLD, rate=4.0):
            write(message)
    return stage.describe("replay.launch.py", bag=stage.folder / "bag", rate=25, player=player)


class TestRunning(unittest.TestCase):
    def test_the_whole_bag_arrives_and_its_false_closures_are_refused(self, proc_info, stage):
        rig = stage.rig
        counts = Counter(f"/{message.topic}" for message in world_messages(WORLD, rate=4.0))
        rig.client.wait_until_received(counts)
        proc_info.assertWaitForShutdown("play", timeout=PATIENCE)
        rig.client.trigger("optimize")
        edges = rig.table("edges")
        refused = edges["status"][edges["kind"] == Kind.CLOSURE] != Status.ACCEPTED
        self.assertEqual(refused.sum(), WORLD.false.sum())
        self.assertNotIn("use_sim_time", rig.status("tf").message)


@launch_testing.post_shutdown_test()
class TestAfterShutdown(unittest.TestCase):
    def test_exit_codes(self, proc_info, stage):
        check_exit(proc_info, stage, processes=2)
