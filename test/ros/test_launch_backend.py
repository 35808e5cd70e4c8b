"""backend.launch.py, with a parameter file, a namespace and a topic name."""

import os
import sys
import unittest

import pytest

pytest.importorskip("launch_ros")
sys.path.insert(0, os.path.dirname(__file__))  # as pytest does, and `launch_test` does not

import launch_testing
from launch_support import Stage, check_exit
from nav_msgs.msg import Path
from rcl_interfaces.srv import GetParameters
from rig import chain, constraint, pose

from robust_backend import Status


@pytest.mark.launch_test
def generate_test_description():
    stage = Stage(namespace="rover", remap=["loop_closure:=/places"])
    file = stage.folder / "rover.yaml"
    file.write_text("/**:\n  ros__parameters:\n    map_frame: world\n    robots: ['']\n")
    arguments = {"namespace": "rover", "loop_closure": "/places", "use_sim_time": "true"}
    arguments |= {"graph": "/pose_graph", "graph_event": "/new_node_event"}
    return stage.describe("backend.launch.py", params_file=file, **arguments)


class TestRunning(unittest.TestCase):
    def test_a_false_closure_is_rejected_and_the_outputs_follow_the_arguments(self, stage):
        rig = stage.rig
        rig.connect()
        rig.send("odometry_edge", *chain(30))
        rig.send("loop_closure", *(constraint(start, 30, pose(30 - start)) for start in (0, 9, 18)))
        rig.send("loop_closure", constraint(3, 28, pose(1.0, 2.0, 1.5)))
        rig.settle()

        edges = rig.table("edges")
        refused = edges[edges["status"] != Status.ACCEPTED][["from_id", "to_id", "status"]]
        self.assertEqual((len(edges), refused.tolist()), (34, [(3, 28, Status.REJECTED)]))
        path = rig.client.latest(Path, "path")
        self.assertEqual(path.header.frame_id, "world")
        self.assertAlmostEqual(path.poses[-1].pose.position.x, 30.0, places=4)
        request = GetParameters.Request(names=["use_sim_time"])
        (value,) = rig.client.request(GetParameters, "get_parameters", request).values
        self.assertTrue(value.bool_value)


@launch_testing.post_shutdown_test()
class TestAfterShutdown(unittest.TestCase):
    def test_exit_codes(self, proc_info, stage):
        check_exit(proc_info, stage, processes=1)

    def test_the_topics_of_a_front_end_are_passed_on(self, proc_info):
        (node,) = proc_info.processes()
        rules = {"graph:=/pose_graph", "graph_event:=/new_node_event"}
        self.assertLessEqual(rules, set(node.process_details["cmd"]))
