"""`robust-backend solve` and `warmup`, from the arguments to the files."""

import csv
import io
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from robust_backend import Config, read_graph, solve, write_graph
from robust_backend.cli import progress
from robust_backend.cli.main import main
from robust_backend.formats.database.journals import solve_database
from robust_backend.formats.trajectories import write_tum
from robust_backend.simulation import Scenario, copied_links, scattered, simulate


@pytest.fixture
def world(tmp_path, monkeypatch):
    """A world with false closures, as run.g2o and truth.tum in the working folder."""
    monkeypatch.chdir(tmp_path)
    world = scattered(simulate(Scenario(route="grid", poses=300), 3), 0.2)
    write_graph(world.graph, "run.g2o")
    write_tum("truth.tum", np.arange(300), world.truth)
    return world


def summary_of(*arguments):
    assert main(["solve", *arguments, "--out", "out"]) == 0
    return json.loads(Path("out/summary.json").read_text())


@pytest.mark.parametrize("mode", [[], ["--online"]])
def test_false_closures_are_rejected_and_the_map_is_right(world, mode, capsys):
    summary = summary_of("run.g2o", "--truth", "truth.tum", *mode)
    rows = csv.DictReader(Path("out/edges.csv").read_text().splitlines())
    accepted = np.array([row["status"] == "accepted" for row in rows])
    assert world.false.any() and not accepted[world.false].any()
    assert accepted[~world.false].mean() > 0.98
    assert summary["accuracy"]["ate_rms"] < summary["accuracy"]["odometry_ate_rms"]
    assert ("update_seconds" in summary) == bool(mode)
    printed = capsys.readouterr().out.splitlines()
    assert len(printed) <= 7 and printed[-1] == "Report: out/report.html"
    assert printed[0].startswith("The map is sound")
    assert (summary["sound"], summary["doubts"], summary["mistakes"]) == (True, [], [])


def test_a_folded_map_is_doubted_on_the_first_line(world, capsys):
    summary = summary_of("run.g2o", "--set", "gate=none", "--set", "kernel=none")
    verdict, first, *_ = capsys.readouterr().out.splitlines()
    assert verdict.startswith("The map may be wrong") and not summary["sound"]
    assert first == f"Doubt: {summary['doubts'][0]}"


def test_a_mistake_of_the_front_end_is_printed(world, capsys):
    write_graph(copied_links(world).graph, "run.g2o")
    (mistake,) = summary_of("run.g2o")["mistakes"]
    assert f"To mend: {mistake}" in capsys.readouterr().out and "copies" in mistake


def test_settings_come_from_the_file_and_then_from_set(world):
    Path("node.yaml").write_text("/**:\n  ros__parameters:\n    gate: none\n    kernel: huber\n")
    summary = summary_of("run.g2o", "--config", "node.yaml", "--set", "kernel=none")
    expected = solve(read_graph("run.g2o"), Config(gate="none", kernel="none"))
    assert summary["chi2"] == pytest.approx(expected.chi2.sum())
    np.testing.assert_allclose(np.loadtxt("out/trajectory.tum")[:, 1:3], expected.poses[:, :2])


def test_least_squares_on_the_written_graph_stays_at_the_solution(world):
    summary_of("run.g2o")
    again = solve(read_graph("out/graph.g2o"), Config(gate="none", kernel="none"))
    positions = np.loadtxt("out/trajectory.tum")[:, 1:3]
    np.testing.assert_allclose(again.poses[:, :2], positions, atol=5e-3)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["absent.g2o", "--out", "out"], "absent.g2o: No such file"),
        ([".", "--out", "out"], ".: Is a directory"),
        (["truth.tum", "--out", "out"], "truth.tum:1: not a g2o, TORO or iSAM graph"),
        (["run.g2o", "--out", "out", "--truth", "run.g2o"], "run.g2o:1: 'VERTEX_SE2' is not"),
        (["run.g2o", "--out", "out", "--set", "kernal=huber"], "did you mean 'kernel'"),
        (["run.g2o", "--out", "out", "--config", "absent.yaml"], "absent.yaml: No such file"),
        (["run.g2o", "--out", "truth.tum"], "truth.tum: --out must name a folder"),
        (["run.g2o", "--out", "truth.tum/out"], "truth.tum/out: cannot write there"),
        (["two\nlines", "--out", "out"], "two lines: No such file"),
    ],
)
def test_bad_input_is_one_line_with_status_2(world, capsys, arguments, message):
    assert main(["solve", *arguments]) == 2
    printed, error = capsys.readouterr()
    assert message in error and error.count("\n") == 1
    assert not printed and not Path("out").exists()


def test_a_database_is_known_by_its_content_and_keeps_its_times(world, capsys):
    shutil.copy(Path(__file__).parents[1] / "stream" / "version_1.db", "saved")
    summary = summary_of("saved")
    solution = solve_database("saved", Config())
    assert summary["edges"] == len(solution.result.pairs)
    np.testing.assert_array_equal(np.loadtxt("out/trajectory.tum")[:, 0], solution.seconds)
    assert main(["solve", "saved", "run.g2o", "--out", "out"]) == 2
    assert "must be solved alone" in capsys.readouterr().err


def test_wild_values_are_invalid_edges_and_the_rest_is_solved(world):
    wild = [
        "nan 0 0 1 0 0 1 0 1",
        "1e308 0 0 1 0 0 1 0 1",
        "1 0 0 inf 0 0 1 0 1",
        "1 0 0 -1 0 0 1 0 1",
    ]
    lines = ["EDGE_SE2 0 1 1 0 0 1 0 0 1 0 1", "EDGE_PRIOR_SE2_XY 1 inf 0 1 0 1"]
    Path("wild.g2o").write_text("\n".join(lines + [f"EDGE_SE2 1 0 {values}" for values in wild]))
    verdicts = summary_of("wild.g2o")["verdicts"]
    assert (verdicts["closure"]["invalid"], verdicts["prior"]["invalid"]) == (4, 1)
    np.testing.assert_allclose(np.loadtxt("out/trajectory.tum")[:, 1], [0, 1], atol=1e-9)
    assert len(read_graph("out/graph.g2o").pairs) == 1


def test_the_input_is_never_overwritten(world, capsys):
    original = Path("run.g2o").rename("graph.g2o").read_text()
    assert main(["solve", "graph.g2o", "--out", "."]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert Path("graph.g2o").read_text() == original


def test_help_waits_for_no_heavy_library():
    code = (
        "import sys; from robust_backend.cli.main import build_parser; build_parser(); "
        "print({'numba', 'matplotlib', 'plotly', 'rclpy', 'rosbags', 'scipy'} & set(sys.modules))"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "set()\n"


def test_warmup(capsys):
    assert main(["warmup", "--dimension", "2"]) == 0
    assert capsys.readouterr().out.startswith("The 2D solver is ready")


def test_long_work_shows_a_bar_on_a_terminal(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "_PATIENCE", 0.01)
    deadline = time.monotonic() + 30
    with progress.progress_bar("solving") as report:
        report(3, 4)
        while "75%" not in terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert "solving:  75%" in terminal.getvalue()
