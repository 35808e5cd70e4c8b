"""The benchmarks judge fairly. What they time is not tested."""

from argparse import Namespace
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from benchmarks import ours, patrols, robustness, solvers
from benchmarks.cases import clean_cases
from robust_backend import Backend, Config, InputError, Kind, write_graph
from robust_backend import simulation as sim
from robust_backend.batch import warm_up
from robust_backend.geometry import arrays

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(scope="module")
def world():
    warm_up(2)  # before any child is forked and timed
    return sim.simulate(sim.Scenario("corridors", poses=300))


def test_verdicts(world):
    spoiled, judge = sim.scattered(world, 0.3), sim.Judge(world)
    verdicts = [solvers.attempt(name, spoiled, judge, Config()).verdict for name in solvers.OURS]
    assert verdicts == ["solved", "solved", "wrong"]
    assert solvers.attempt("online", spoiled, judge, Config(), limit=1e-6).verdict == "over time"


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("peer", ["isam2", "gtsam-lm"])
def test_gtsam_is_given_the_same_problem(peer, dimension):
    pytest.importorskip("gtsam")
    world = sim.simulate(sim.Scenario("corridors", dimension, 200))
    judge = sim.Judge(world)
    assert judge.error(solvers.attempt(peer, world, judge, Config()).answer.poses) < 1e-4


def test_a_failure_gets_a_line(world, capsys):
    options = Namespace(solvers=["least-squares"], first_seed=3, count=1, config=Config(), limit=60)
    robustness.worlds(options)
    failure, total = capsys.readouterr().out.splitlines()
    assert failure.startswith("seed 3: least-squares:") and "0 true rejected" in failure
    assert total == "least-squares: 0 of 1 solved, from seed 3"


def test_online_is_fed_references_restarts_and_missing_sigmas():
    world = sim.wrong_join(sim.simulate(sim.Scenario("aisles", 3, 200)), 160)
    world = sim.with_pose_priors(sim.with_gravity(sim.with_gnss(world, every=9), every=9), every=9)
    graph, backend = sim.unstated(world, Kind.CLOSURE).graph, Backend(3)
    ours.feed(backend, graph)
    fed = backend.graph()
    assert sorted(zip(fed.kinds, fed.pairs.tolist())) == sorted(
        zip(graph.kinds, graph.pairs.tolist())
    )
    assert "invalid" not in backend.snapshot().status


def test_each_situation_gets_a_row_for_each_seed(world, monkeypatch, capsys):
    spoiled = sim.scattered(world, 0.3)
    monkeypatch.setattr(sim, "SITUATIONS", {"clean": lambda _: world, "spoiled": lambda _: spoiled})
    robustness.situations(
        Namespace(solvers=["least-squares"], first_seed=4, config=Config(), limit=60)
    )
    _, *rows, total = (line.split() for line in capsys.readouterr().out.splitlines())
    assert [row[1] for row in rows] == ["4", "5", "6"] * 2
    assert [row[-1] == "wrong" for row in rows] == [False] * 3 + [True] * 3
    assert total == ["solved,", "of", "6", "3"]


def test_a_file_written_backwards_is_the_same_case(world, tmp_path):
    graph, path = world.graph, tmp_path / "backwards.g2o"
    adjoints = arrays.adjoint(graph.measurements)
    backwards = replace(
        graph,
        pairs=graph.pairs[:, ::-1] + np.uint64(7),
        measurements=arrays.inverse(graph.measurements),
        information=np.linalg.inv(
            adjoints @ np.linalg.inv(graph.information) @ adjoints.swapaxes(1, 2)
        ),
    )
    write_graph(backwards, path)
    ((_, case),) = clean_cases(Namespace(graphs=[path]))
    odometry = graph.kinds == Kind.ODOMETRY
    np.testing.assert_allclose(case.dead_reckoning(), world.dead_reckoning(), atol=1e-5)
    np.testing.assert_allclose(
        case.graph.information[odometry], graph.information[odometry], atol=0.1
    )

    write_graph(sim.cut(world, 2).graph, path)
    with pytest.raises(InputError, match="one unbroken chain"):
        list(clean_cases(Namespace(graphs=[path])))


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("pattern", patrols.PATTERNS)
def test_a_patrol_comes_round_and_a_tenth_of_its_closures_are_false(pattern, dimension):
    backend = Backend(dimension)
    for lap in islice(patrols.laps(pattern, dimension, seed=0), 3):
        ours.feed(backend, lap)
    assert backend.pose(2 * patrols.LAP + 9)[:2] == pytest.approx(backend.pose(9)[:2], abs=0.2)
    health = backend.health()
    assert health.rejected / (health.accepted + health.rejected) == pytest.approx(0.1, abs=0.03)
