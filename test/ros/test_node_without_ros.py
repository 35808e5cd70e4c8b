"""The parts of the node that need no ROS."""

import dataclasses
import re
from pathlib import Path

import pytest

from robust_backend.ros.outputs.transform_clock import TransformClock
from robust_backend.ros.settings import ALL_SETTINGS
from robust_backend.settings import build, read_settings
from robust_backend.stream.fields import SECOND

YAML = Path(__file__).parents[2] / "config" / "backend.yaml"
TOLERANCE = SECOND // 5


def test_the_shipped_yaml_holds_the_defaults():
    values = read_settings(ALL_SETTINGS, YAML)
    assert len(values) > 15
    assert [build(cls, values) for cls in ALL_SETTINGS] == [cls() for cls in ALL_SETTINGS]


def test_the_settings_that_the_yaml_comments_out_work(tmp_path):
    file = tmp_path / "all.yaml"
    file.write_text(re.sub(r"(?m)^    # ( *[\w/]+:)", r"    \1", YAML.read_text()))
    added = read_settings(ALL_SETTINGS, file).keys() - read_settings(ALL_SETTINGS, YAML).keys()
    assert {"robots", "datum", "kernel"} <= added


def test_no_two_settings_classes_share_a_key():
    names = [field.name for cls in ALL_SETTINGS for field in dataclasses.fields(cls)]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    "odometry, received, now, expected",
    [
        (100, 100, 103, 103),  # the odometry has stopped
        (98, 100, 101, 101),  # it is late
        (102, 100, 101, 103),  # its computer's clock is ahead
        (100, 5000, 5001, 101),  # a bag, played without simulated time
        (5000, 100, 101, 5001),  # real stamps under simulated time
        (100, 0, 0, 100),  # before the first /clock
        (100, 0, 101, 101),  # just after it
        (100, 100, 2, 2),  # the clock went back
    ],
)
def test_a_transform_is_dated_ahead_of_the_present(odometry, received, now, expected):
    clock = TransformClock(TOLERANCE)
    clock.observe(odometry * SECOND, received * SECOND)
    assert clock.next_stamp(now * SECOND) == expected * SECOND + TOLERANCE


def test_a_paused_clock_repeats_no_stamp_and_a_restarted_one_is_followed():
    clock = TransformClock(0)
    clock.observe(100 * SECOND, 100 * SECOND)
    stamps = [clock.next_stamp(now * SECOND) for now in (100, 100, 101, 5)]
    assert stamps == [100 * SECOND, None, 101 * SECOND, 5 * SECOND]
