"""`play` and `demo`."""

import re
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("rclpy")

from robust_backend import Kind, read_graph, simulation, solve, write_graph
from robust_backend.geometry.arrays import to_3d


def test_a_played_graph_gives_the_path_of_solve_online(rig):
    scenario = simulation.Scenario(route="corridors", poses=300)
    file = rig.folder / "run.g2o"
    write_graph(simulation.scattered(simulation.simulate(scenario, seed=2), 0.2).graph, file)
    graph = read_graph(file)
    rig.start("dimension=2", "persist=false")
    rig.command("play", file, "--rate=30")
    closures = int((graph.kinds == Kind.CLOSURE).sum())
    rig.client.wait_until_received({"/odometry_edge": 299, "/loop_closure": closures})
    rig.client.trigger("optimize")

    expected = solve(graph, online=True)
    assert rig.path()[1][:, :3] == pytest.approx(to_3d(expected.poses)[:, :3], abs=1e-3)
    edges = rig.table("edges")
    rows = np.column_stack([edges["from_id"], edges["to_id"], edges["status"]])
    wanted = np.column_stack([expected.pairs, expected.status_codes])
    assert sorted(rows.tolist()) == sorted(wanted.tolist())
    assert not (rig.folder / "robust_backend").exists()


def test_play_says_so_when_nothing_listens(rig):
    file = rig.folder / "step.g2o"
    file.write_text("EDGE_SE2 0 1 1 0 0 1 0 0 1 0 1\n")
    command = [sys.executable, "-m", "robust_backend.cli", "play", file, "--wait=0.2"]
    done = subprocess.run(command, env=rig.environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert "no back-end subscribed to /loop_closure, /odometry_edge" in done.stderr


def test_the_demo_beats_odometry_and_least_squares(rig):
    printed = rig.command("demo", "--out", rig.folder, "--poses=500", "--rate=200")
    errors = {name: float(error) for name, error in re.findall(r"  (\w.*?) +(\S+) m\n", printed)}
    assert errors["robust_backend"] < errors["odometry"] / 2
    assert errors["robust_backend"] < errors["least squares"] / 10
    assert (rig.folder / "demo.png").read_bytes().startswith(b"\x89PNG")
