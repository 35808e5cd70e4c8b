"""What the launch tests share. launch_testing has no fixtures, so each file sets itself up."""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from ament_index_python.packages import PackageNotFoundError, get_package_share_directory
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_testing.actions import ReadyToTest
from launch_testing.asserts import assertExitCodes
from rig import Rig, new_domain

from robust_backend.batch import warm_up
from robust_backend.ros.clients.process import keep_ros_local

PACKAGE = "robust_backend"
ROOT = Path(__file__).parents[2]
SCRIPTS = {"backend_node": "robust_backend.ros.main", "robust-backend": "robust_backend.cli"}


class Stage(ExitStack):
    """A folder, a ROS domain and an installed package for one launch, and a rig that watches it."""

    def __init__(self, **rig_options):
        super().__init__()
        keep_ros_local()  # `launch_test` reads no conftest.py
        warm_up(2)
        warm_up(3)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.rig = self.enter_context(Rig(self.folder, domain=new_domain(), **rig_options))
        self.callback(_restore_environment, dict(os.environ))
        os.environ.update(self.rig.environment)
        try:
            get_package_share_directory(PACKAGE)
        except PackageNotFoundError:  # pytest was run in the checkout, not through colcon
            _install(self.folder / "install")

    def describe(self, name, **arguments):
        """The return value of a `generate_test_description` that runs one of our launch files."""
        file = Path(get_package_share_directory(PACKAGE), "launch", name)
        texts = [(key, str(value)) for key, value in arguments.items()]
        source = PythonLaunchDescriptionSource(str(file))
        actions = [IncludeLaunchDescription(source, launch_arguments=texts), ReadyToTest()]
        return LaunchDescription(actions), {"stage": self}


def check_exit(proc_info, stage, processes):
    """Clear the stage, and check that that many processes ran and each ended with status 0."""
    stage.close()
    assert len(proc_info.process_names()) == processes
    assertExitCodes(proc_info)


def _restore_environment(saved):
    os.environ.clear()
    os.environ.update(saved)


def _install(prefix):
    """Lay the checkout out as colcon would."""
    index = prefix / "share/ament_index/resource_index/packages"
    shutil.copytree(ROOT / "resource", index)
    for name in ("launch", "config"):
        shutil.copytree(ROOT / name, prefix / "share" / PACKAGE / name)
    (prefix / "lib" / PACKAGE).mkdir(parents=True)
    for name, module in SCRIPTS.items():
        script = prefix / "lib" / PACKAGE / name
        script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m {module} "$@"\n')
        script.chmod(0o755)
    os.environ["AMENT_PREFIX_PATH"] = f"{prefix}{os.pathsep}{os.environ['AMENT_PREFIX_PATH']}"
