"""The files that describe the package agree with each other."""

import re
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parents[2]
SETUP = (ROOT / "setup.py").read_text(encoding="utf-8")


def test_one_version():
    version = ElementTree.parse(ROOT / "package.xml").findtext("version")
    assert f'version="{version}"' in SETUP
    assert f"## {version}" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


def test_every_requirement_is_pinned():
    requirements = SETUP[SETUP.index("install_requires") : SETUP.index("entry_points")]
    names = re.findall(r'"([A-Za-z][\w-]*)(?:[<>=][^"]*)?"[,\]]', requirements)
    pinned = re.findall(r"^([\w-]+)==", (ROOT / "pins.txt").read_text(), re.MULTILINE)
    assert "numba" in names
    assert {name.lower() for name in names} <= set(pinned)


def test_the_workspace_route_installs_what_rosdep_does_not():
    """It is run in a venv that sees the system's packages, which may be too old for numba."""
    required = SETUP[SETUP.index("install_requires") : SETUP.index("extras_require")]
    by_rosdep = re.findall(r"<exec_depend>python3-(\w+)", (ROOT / "package.xml").read_text())
    left = {
        requirement
        for requirement, name in re.findall(r'"((\w+)>[^"]*)"', required.replace("PyYAML", "yaml"))
        if name not in by_rosdep or name == "numba"
    }
    assert "coverage>=7.6.1" in left
    for file in ("docs/install.md", ".github/workflows/ros.yml"):
        command = re.search(r'pip install "numpy==(.*\\\n)*.*', (ROOT / file).read_text())[0]
        assert [each for each in left if f'"{each}"' not in command] == [], file
