"""Fixtures that run the real node as a separate process. Their tests skip without rclpy."""

import os
from contextlib import ExitStack
from importlib.util import find_spec

import pytest

from tools import interfaces


@pytest.fixture(scope="session")
def compiled():
    """Compile once here, so that no node has to."""
    pytest.importorskip("rclpy")
    from robust_backend.batch import warm_up

    warm_up(2)
    warm_up(3)


@pytest.fixture(scope="session")
def with_package(pytestconfig, tmp_path_factory):
    """`with_package(name, definitions)`: an environment in which a node finds those messages."""
    pytest.importorskip("rclpy")
    cache = getattr(pytestconfig, "cache", None)
    folder = cache.mkdir("interfaces") if cache else tmp_path_factory.mktemp("interfaces")

    def provide(package, definitions):
        if find_spec(package):
            return dict(os.environ)
        if missing := interfaces.missing_tool():
            pytest.skip(f"{package} is not installed, and generating it needs {missing}")
        prefix = interfaces.generate(package, definitions, ["geometry_msgs", "std_msgs"], folder)
        interfaces.load(prefix)
        return interfaces.overlay(prefix, os.environ)

    return provide


@pytest.fixture(scope="session")
def with_tf(with_package):
    return with_package("tf2_msgs", interfaces.TF_DEFINITION)


def _rigs(tmp_path_factory):
    from rig import Rig

    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Rig(tmp_path_factory.mktemp("rig"), **options))


@pytest.fixture
def new_rig(compiled, tmp_path_factory):
    yield from _rigs(tmp_path_factory)


@pytest.fixture(scope="module")
def module_rig(compiled, tmp_path_factory):
    yield from _rigs(tmp_path_factory)


@pytest.fixture
def rig(new_rig):
    return new_rig()
