"""How much work a solve takes, counted in eliminations and factorisations and not in seconds."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ours import feed
from robust_backend import Backend, Status, batch, solve
from robust_backend import simulation as sim
from robust_backend.robust import refinement, trials


@pytest.fixture
def stores(monkeypatch):
    """Those that `solve` makes."""
    made, make = [], batch.Store
    monkeypatch.setattr(batch, "Store", lambda *given: made.append(make(*given)) or made[-1])
    return made


def solved_online(world):
    backend = Backend(world.dimension)
    feed(backend, world.graph)
    assert sim.Judge(world).solved(backend.result().poses)
    return backend._solver


def dense(seed=0):
    return sim.simulate(sim.Scenario("grid", 2, 1500, closure_rate=1.0), seed)


def test_a_whole_graph_is_searched_once_and_not_as_it_grows(stores):
    world = sim.aliased(dense(), 0.3)
    assert sim.Judge(world).solved(solve(world.graph).poses)
    assert sum(store.solver.work for store in stores) < solved_online(world).work / 1.5


def test_a_whole_clean_graph_is_not_solved_after_each_closure(stores):
    world = dense()
    assert sim.Judge(world).solved(solve(world.graph).poses)
    assert stores[0].solver.version < solved_online(world).version / 2


def test_lone_false_closures_do_not_have_a_dense_map_built_again():
    assert solved_online(sim.scattered(dense(), 0.3)).work < 2.8 * solved_online(dense()).work


def test_a_few_rejected_clusters_do_have_a_dense_map_built_again(monkeypatch):
    # They may be the true closures, locked out by a few false ones that came first.
    world = sim.scattered(sim.aliased(dense(), 0.02), 0.2)
    backend = Backend(2)
    feed(backend, world.graph)
    restarts, restart = [], trials.restart
    monkeypatch.setattr(trials, "restart", lambda *given: restarts.append(restart(*given)))
    assert sim.Judge(world).solved(backend.result().poses)
    assert restarts


def test_references_that_all_fit_do_not_have_the_map_built_again(monkeypatch):
    world = sim.with_gnss(sim.simulate(sim.Scenario("explore", 2, 1500)), heading=1.0)
    backend = Backend(2)
    feed(backend, world.graph)
    monkeypatch.setattr(trials, "restart", lambda *_: pytest.fail("a restart"))
    assert sim.OracleJudge(world).solved(backend.result().poses)


def test_no_update_solves_a_large_map_whose_noise_is_known():
    graph = sim.simulate(sim.Scenario("explore", 2, 20_000)).graph
    backend, late = Backend(2), graph.pairs.max(1) > 6000
    feed(backend, graph.take(~late))
    before = backend._solver._workspace["eliminated"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(backend._solver), "factorise", lambda *_: pytest.fail("a whole solve"))
        feed(backend, graph.take(late))
    assert backend._solver._workspace["eliminated"] > before + 13_000
    assert backend.health().accepted > 4 * 1109  # past another routine review


def test_noise_that_grows_late_in_a_run_is_still_learned():
    graph = sim.simulate(sim.Scenario("explore", 2, 20_000)).graph
    graph.information[graph.pairs.max(1) < 5000] /= 9
    backend = Backend(2)
    feed(backend, graph)
    assert backend.health().noise.closures > 0.7
    assert (backend.snapshot().status_codes == Status.REJECTED).sum() < 20


def test_a_ratio_of_sigmas_that_the_data_refute_is_not_tried_at_every_review(monkeypatch):
    tried, separate = [], refinement._separate
    monkeypatch.setattr(refinement, "_separate", lambda *given: tried.append(separate(*given)))
    backend = Backend(2)
    feed(backend, sim.misstated(dense(), 1.0, rotation=0.25).graph)
    before = len(tried)
    for row in range(5):
        backend.trust(row)  # which calls for a review
    assert before >= 1 and len(tried) <= before + 1


def test_a_doubted_map_is_searched_again_as_it_grows(stores):
    graph, reports = sim.aliased(dense(), 0.3).graph, []
    unplaced = replace(graph, vertex_ids=np.array([9999], np.uint64), vertex_poses=np.zeros((1, 3)))
    result = solve(unplaced, progress=lambda done, total: reports.append((done, total)))
    assert len(stores) == 2 and stores[1].solver.work > 1.5 * stores[0].solver.work
    assert result.poses == pytest.approx(stores[1].solver.estimates()[1:])
    assert reports == sorted(reports) and reports[-1][0] == reports[-1][1]
