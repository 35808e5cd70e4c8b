"""demo.launch.py, which ends by itself."""

import os
import re
import sys
import unittest

import pytest

pytest.importorskip("launch_ros")
sys.path.insert(0, os.path.dirname(__file__))  # as pytest does, and `launch_test` does not

import launch_testing
from launch_support import Stage, check_exit
from rig import PATIENCE


@pytest.mark.launch_test
def generate_test_description():
    stage = Stage()
    arguments = {"namespace": "show", "odom": "wheels", "poses": 500, "rate": 200}
    return stage.describe("demo.launch.py", out=stage.folder, **arguments)


class TestRunning(unittest.TestCase):
    def test_the_front_end_finishes(self, proc_info, proc_output):
        proc_output.assertWaitFor("Picture: ", timeout=PATIENCE, stream="stdout")
        proc_info.assertWaitForShutdown("demo", timeout=PATIENCE)


@launch_testing.post_shutdown_test()
class TestAfterShutdown(unittest.TestCase):
    def test_results_and_exit_codes(self, proc_info, proc_output, stage):
        has_picture = (stage.folder / "demo.png").is_file()
        check_exit(proc_info, stage, processes=2)
        self.assertTrue(has_picture)
        printed = b"".join(event.text for event in proc_output).decode()

        def number(pattern):
            return float(re.search(pattern, printed)[1])

        self.assertEqual(number(r"(\d+) rejected"), number(r"(\d+) of them false"))
        self.assertLess(number(r"robust_backend +(\S+) m"), number(r"odometry +(\S+) m") / 2)
