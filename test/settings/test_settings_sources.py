"""Settings from YAML and --set, as people really write them."""

from __future__ import annotations

from dataclasses import dataclass

import pytest

from robust_backend import Config, InputError
from robust_backend.config import Settings, setting
from robust_backend.settings import build, read_settings


@dataclass(frozen=True)
class Robot(Settings):
    frame: str = setting("map", "")
    queue: int = setting(10, "", minimum=1)
    robots: tuple[str, ...] = setting((), "")
    antenna: tuple[float, ...] = setting((), "")


CLASSES = (Config, Robot)
BODY = "    kernel: huber\n    kernel_scale: 0.002\n    learn_noise: false\n    robots: [a, b]\n"
FILE = "robust_backend:\n  ros__parameters:\n" + BODY
VALUES = {"kernel": "huber", "kernel_scale": 0.002, "learn_noise": False, "robots": ("a", "b")}
OTHER_NODE = "amcl:\n  ros__parameters:\n    kernel: 3\n    particles: [[1], {a: 2}]\n"


@pytest.fixture
def read(tmp_path):
    def read(content, *assignments):
        path = tmp_path / "params.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_settings(CLASSES, path, assignments)

    return read


@pytest.mark.parametrize(
    "content",
    [
        FILE,
        BODY,
        FILE.replace("\n", "\r\n"),
        FILE.encode("utf-8-sig"),
        FILE.encode("utf-16"),
        "---\n# réglages\n" + FILE.replace("\n", "   # why\n\n") + "...\n",
        FILE.rstrip(),
        FILE.replace("0.002", "2e-3"),
        FILE.replace("0.002", '"0.002"').replace("huber", "'huber'"),
        FILE.replace("huber", "Huber"),
        FILE.replace("false", "No"),
        FILE.replace(" [a, b]", "\n    - a\n    - b"),
        FILE.replace("robust_backend", "/**"),
        FILE.replace("robust_backend", "/rover/robust_backend"),
        FILE.replace("robust_backend", "renamed"),
        "rover:\n" + "".join(f"  {line}\n" for line in FILE.splitlines()),
        FILE + "    use_sim_time: true\n    qos_overrides:\n      /odom:\n        depth: 5\n",
        OTHER_NODE + FILE,
        OTHER_NODE + "/**:\n  ros__parameters:\n    kernel: dcs\n    max_speed: 2\n" + FILE,
        "shared: &shared\n" + BODY + "robust_backend:\n  ros__parameters:\n    <<: *shared\n",
    ],
)
def test_variants_of_a_file_mean_the_same(read, content):
    assert read(content) == VALUES


@pytest.mark.parametrize("content", ["", "# nothing\n", "robust_backend:\n  ros__parameters:\n"])
def test_an_empty_file_keeps_the_defaults(read, content):
    assert build(Config, read(content)) == Config()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            FILE.replace("kernel:", "kernal:"),
            r":3: unknown setting 'kernal'; did you mean 'kernel'",
        ),
        (FILE.replace("huber", "hoober"), r":3: kernel must be one of auto, none, huber"),
        (FILE.replace("0.002", "0,002"), r":4: kernel_scale must be a number such as 0.5"),
        (FILE.replace("0.002", "-1"), r":4: kernel_scale must be at least"),
        (FILE.replace("0.002", ""), r":4: kernel_scale must be a number"),
        (FILE.replace("0.002", "[1]"), r":4: kernel_scale must be a single value"),
        (FILE.replace("false", "maybe"), r":5: learn_noise must be true or false"),
        (FILE + "    queue: 2.5\n", r":7: queue must be a whole number"),
        (FILE + "    kernel: dcs\n", r":7: 'kernel' is given twice"),
        (FILE + "  gate: none\n", r":7: indent 'gate' under ros__parameters"),
        (FILE + "gate: none\n", r":7: 'gate' is outside ros__parameters"),
        (FILE.replace("    kernel:", "\tkernel:"), r":3: not valid YAML: a tab"),
        (FILE.replace(": huber", ":\xa0huber"), "no-break spaces"),
        (FILE.replace("ros__", "ros_"), r":2: 'ros_parameters' must be spelt 'ros__parameters'"),
        ("robust_backend:\n" + BODY, r":1: `ros__parameters:` is missing"),
        ("kernel=huber\n", r":1: expected `key: value`"),
        (FILE + "---\n" + FILE, r":7: not valid YAML: .*single document"),
        ("# é\n".encode("latin-1"), "not UTF-8"),
        (OTHER_NODE + OTHER_NODE.replace("amcl", "ekf"), "no section for the node robust_backend"),
        (FILE + FILE.replace("robust_", "/two/robust_"), "several back-ends"),
        ("a: &a\n  b: *a\n", "nested too deeply"),
        ("#" * 1_000_001, "1,000,000 bytes at most"),
    ],
    ids=lambda value: None if len(value) < 60 else "",
)
def test_a_bad_file_names_the_line_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=rf"^\S*params.yaml.*{message}"):
        read(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="absent.yaml: No such file"):
        read_settings(CLASSES, tmp_path / "absent.yaml")


def test_assignments_override_the_file_and_follow_the_field_type(read):
    values = read(FILE, "kernel = dcs", "frame=007", "queue:=1e3", "antenna=[1, -2.5]", "robots=c")
    assert build(Config, values) == Config(kernel="dcs", kernel_scale=0.002, learn_noise=False)
    assert build(Robot, values) == Robot("007", 1000, ("c",), (1.0, -2.5))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("kernel", "expected KEY=VALUE"),
        ("kernel-scale=2", "did you mean 'kernel_scale'"),
        ("confidence=nan", "confidence must be finite"),
        ("antenna=1,x", "antenna must be a number"),
    ],
)
def test_a_bad_assignment_names_the_cause(assignment, message):
    with pytest.raises(InputError, match=f"^--set.*{message}"):
        read_settings(CLASSES, None, [assignment])
