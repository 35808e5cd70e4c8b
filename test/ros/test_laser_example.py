"""The laser front-end of examples/, by itself and with the back-end over DDS."""

import ast
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("small_gicp")

import laser_demo as demo
import laser_front_end as front_end
import laser_simulator as simulator
from scipy.spatial import cKDTree
from sensor_msgs.msg import LaserScan

from robust_backend import Kind, Status
from robust_backend.simulation.accuracy import absolute_error, align


def along(walls, spacing=0.02):
    counts = np.linalg.norm(walls[:, 1] - walls[:, 0], axis=1) / spacing
    return np.vstack([np.linspace(*wall, int(count) + 2) for wall, count in zip(walls, counts)])


def cells_of(grid, value):
    y, x = np.nonzero(np.reshape(grid.data, (grid.info.height, grid.info.width)) == value)
    corner = grid.info.origin.position
    return (np.column_stack([x, y]) + 0.5) * grid.info.resolution + (corner.x, corner.y)


def shares(grid, path, truth, seen):
    """The shares of occupied cells that are on a wall, and of the walls in view that are drawn."""
    rotation, translation = align(path[:, :2], truth[:, :2])
    occupied = cells_of(grid, 100) @ rotation.T + translation
    on_walls = cKDTree(along(simulator.building())).query(occupied)[0] < 0.15
    return on_walls.mean(), (cKDTree(occupied).query(seen)[0] < 0.15).mean()


def test_simulated_scans_become_the_true_path_and_map(rig, tmp_path):
    drive = simulator.simulate()
    with demo.nodes(demo.SIMULATED_LASER, tmp_path, "", rig.environment) as check:
        rig.process = SimpleNamespace(check=check)
        outcome = demo.play(rig.client, demo.simulated_messages(drive), rate=100)
        edges = rig.table("edges")
    assert "Traceback" not in (tmp_path / "front_end.log").read_text()

    truth = demo.true_path(drive, outcome.stamps)
    errors = {name: absolute_error(path, truth) for name, path in outcome.paths.items()}
    wheels, matched, corrected = errors.values()
    assert corrected < 0.12 and matched < 0.5 and wheels > 1
    assert outcome.stamps[-1] > demo.START + drive.scan_times[-1] - 5
    assert ((edges["kind"] == Kind.CLOSURE) & (edges["status"] == Status.ACCEPTED)).sum() > 50

    by_wheels, _, path = outcome.paths.values()
    seen = cells_of(demo.grid_along(truth, outcome), 100)
    assert min(shares(outcome.grid, path, truth, seen)) > 0.95
    assert max(shares(demo.grid_along(by_wheels, outcome), by_wheels, truth, seen)) < 0.5
    redrawn = cKDTree(cells_of(demo.grid_along(path, outcome), 100))
    assert (redrawn.query(cells_of(outcome.grid, 100))[0] < 0.08).mean() > 0.95
    assert outcome.grid.header.frame_id == "map"
    assert cKDTree(cells_of(outcome.grid, 0)).query(path[:, :2])[0].max() < 0.3

    demo.save_picture(outcome, errors, tmp_path / "map.png")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_it_imports_nothing_of_ours():
    tree = ast.parse(Path(front_end.__file__).read_text(encoding="utf-8"))
    imports = [each for each in ast.walk(tree) if isinstance(each, ast.Import | ast.ImportFrom)]
    assert not [each for each in map(ast.unparse, imports) if "robust_backend" in each]


def test_only_real_returns_become_points_on_the_body():
    scan = LaserScan(angle_min=np.pi / 2, angle_increment=0.1, range_min=0.1, range_max=9.0)
    scan.ranges = [2.0, np.nan, np.inf, -np.inf, 0.0, 0.05, 9.0, 12.0]
    settings = {**front_end.PARAMETERS, "laser_x": 0.5, "laser_yaw": np.pi / 2}
    np.testing.assert_allclose(front_end.scan_points(scan, settings), [[-1.5, 0]], atol=1e-6)
    settings["laser_upside_down"] = True
    np.testing.assert_allclose(front_end.scan_points(scan, settings), [[2.5, 0]], atol=1e-6)


def test_a_corridor_says_nothing_about_the_motion_along_it():
    random, turned = np.random.default_rng(0), np.array([0, 0, 0.7])
    corridor = along(np.array([[(-5, 1), (5, 1)], [(-5, -1), (5, -1)]]), 0.04)
    target, source = (corridor + random.normal(0, 0.01, corridor.shape) for _ in range(2))
    found = front_end.match(front_end.transform(turned, target), source, turned + [0, 0.1, 0.05])
    np.testing.assert_allclose(front_end.between(turned, found.pose)[1:], 0, atol=0.01)
    lengthwise, across = np.pad(front_end.transform(turned, np.eye(2)), ((0, 0), (0, 1)))
    assert (
        lengthwise @ found.information @ lengthwise < 1 < 1000 < across @ found.information @ across
    )
    assert front_end.match(target, source[:5], np.zeros(3)).overlap == 0


def test_a_keyframe_that_moves_leaves_nothing_behind():
    points = along(np.array([[(2, -1), (2, 1)]]))
    moved, fresh = front_end.Grid(front_end.PARAMETERS), front_end.Grid(front_end.PARAMETERS)
    moved.draw(0, np.array([-9.0, 4.0, 2.0]), points)
    for grid in (moved, fresh):
        grid.draw(0, np.array([1.01, -7.01, 0.3]), points)
        grid.draw(1, np.zeros(3), np.zeros((0, 2)))
    for value in (0, 100):
        cells = cells_of(fresh.message(), value)
        assert len(cells) > 30
        np.testing.assert_allclose(cells_of(moved.message(), value), cells, atol=1e-5)
