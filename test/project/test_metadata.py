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
