"""Imports point down the layers, and only ros/ touches ROS."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = "robust_backend"

# Top first. A module may import from its own line and from those below it.
LAYERS = [
    "__init__ __main__ cli",
    "ros",
    "drivers report",
    "formats",
    "stream",
    "simulation",
    "backend batch mistakes",
    "arguments arrivals second_opinion lifelong proximity",
    "robust",
    "solver",
    "embedding",
    "geometry",
    "settings graph result config errors",
]
DEPTH = {name: depth for depth, line in enumerate(LAYERS) for name in line.split()}
SOURCES = sorted(path.relative_to(ROOT) for path in (ROOT / PACKAGE).rglob("*.py"))


def imports(path, source):
    """The absolute name of everything that a source imports, inside functions too."""
    package = ".".join(path.parts[:-1])
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def is_ros(top):
    return top.startswith(("rcl", "rosidl", "launch", "ament")) or top.endswith(("_msgs", "_srvs"))


def violations(path, source):
    layer = Path(path.parts[1]).stem
    for name in imports(path, source):
        top, _, rest = name.partition(".")
        target = rest.partition(".")[0]
        if top == PACKAGE:
            if DEPTH.get(target, 0) < DEPTH[layer]:  # other names come from __init__
                yield name
        elif (is_ros(top) and layer != "ros") or top in ("gtsam", "benchmarks"):
            yield name


def test_every_module_has_a_layer():
    assert {Path(path.parts[1]).stem for path in SOURCES} <= set(DEPTH)


def test_imports_point_down():
    found = [
        f"{path} imports {name}"
        for path in SOURCES
        for name in violations(path, (ROOT / path).read_text(encoding="utf-8"))
    ]
    assert found == []


@pytest.mark.parametrize(
    ("source", "allowed"),
    [
        ("from ..geometry import arrays", True),
        ("from . import other", True),
        ("from ..robust.kernels import huber", False),
        ("from .. import formats", False),
        ("from robust_backend import Backend", False),
        ("def late():\n    import robust_backend.cli.main", False),
        ("from nav_msgs.msg import Path", False),
    ],
)
def test_the_check_itself(source, allowed):
    assert (not list(violations(Path(PACKAGE, "solver", "example.py"), source))) == allowed


def test_help_loads_nothing_heavy():
    script = (
        "import sys, contextlib\n"
        "from robust_backend.cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "print(sorted({'numba', 'matplotlib', 'rclpy', 'rosbags'} & set(sys.modules)))"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout.splitlines()[-1:] == ["[]"], run.stderr
