"""The laws of the score and of the search."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from robust_kit import drive

from robust_backend import Config, Kind, solve
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.robust import gate, labels, offsets, trials
from robust_backend.robust.candidates import candidates
from robust_backend.robust.offsets import Fit
from robust_backend.robust.review import Reviewer
from robust_backend.robust.score import score
from robust_backend.robust.store.store import Slip
from robust_backend.robust.store.tables import ACCEPTED, REJECTED, Reason
from robust_backend.simulation import Judge, Scenario, simulate

both = pytest.mark.parametrize("dimension", [2, 3])
seeds = pytest.mark.parametrize("seed", range(3))
two_seeds = pytest.mark.parametrize("seed", range(2))  # for the large graphs


def small(dimension, seed):
    """A solved graph of 60 poses with stated noise, and its search."""
    scenario = Scenario("grid", dimension, 60, 0.005, 0.001, closure_rate=1)
    graph = simulate(scenario, seed).graph
    backend = drive(graph, None)
    store, search = backend._store, backend._schedule.reviewer.search
    store.set_noise(np.ones_like(store.model["factors"]), ())
    store.annotate(store.judged(), pinned=True)
    store.set_verdicts(store.judged(), ACCEPTED, Reason.FITS)
    search.evaluate()
    search.evaluate()
    return graph, store, search


def whitened(graph, poses, sigmas=1.0):
    relative = arrays.between(*poses[graph.pairs.astype(int).T])
    errors = arrays.log(arrays.between(graph.measurements, relative))
    return np.einsum("kji,kj->ki", np.linalg.cholesky(graph.information), errors) / sigmas


def dense(graph, poses, sigmas=1.0):
    """The whitened errors, and their Jacobian by every pose but the first."""
    dof, columns = graph.information.shape[1], []
    for nudge in 1e-6 * np.eye(len(poses) * dof)[dof:].reshape(-1, len(poses), dof):
        ahead, behind = (whitened(graph, arrays.retract(poses, s * nudge), sigmas) for s in (1, -1))
        columns.append((ahead - behind).ravel() / 2e-6)
    return whitened(graph, poses, sigmas).ravel(), np.array(columns).T


def dense_log_evidence(graph, poses, sigmas):
    errors, jacobian = dense(graph, poses, sigmas)
    normalisers = np.linalg.slogdet(graph.information / (2 * np.pi))[1].sum() / 2
    normalisers -= np.log(sigmas).sum()
    return normalisers - (errors @ errors + np.linalg.slogdet(jacobian.T @ jacobian)[1]) / 2


@both
@seeds
def test_the_score_agrees_with_a_dense_computation(dimension, seed):
    graph, store, search = small(dimension, seed)
    rng = np.random.default_rng(seed)
    factors = np.exp(rng.normal(size=store.model["factors"].shape))
    excluded = rng.choice(store.judged(), 2, replace=False)
    store.set_noise(factors, ())
    store.set_verdicts(excluded, REJECTED, Reason.MISFIT)
    search.evaluate()
    search.evaluate()
    kept = graph.take(np.delete(np.arange(len(graph.pairs)), excluded))
    sigmas = factors[kept.kinds][:, store.parts]
    terms = score(store, *store.solver.evaluate())
    expected = dense_log_evidence(kept, store.solver.estimates()[1:], sigmas)
    assert terms.accepted + terms.frames == pytest.approx(expected, abs=0.02)
    whiteners = np.linalg.cholesky(graph.information[excluded])
    noise = factors[Kind.CLOSURE, store.parts] / np.diagonal(whiteners, 0, 1, 2)
    widths = np.hypot(store.verdicts["widths"][excluded], np.sqrt(2 * np.pi) * noise)
    assert terms.excluded == pytest.approx(-np.log(widths).sum())


@both
@seeds
def test_what_the_map_can_absorb_agrees_with_a_dense_computation(dimension, seed):
    graph, store, _ = small(dimension, seed)
    dof, rng = store.solver.dof, np.random.default_rng(seed)
    errors, jacobian = dense(graph, store.solver.estimates()[1:])
    absorbed = jacobian @ np.linalg.pinv(jacobian)
    blocks = absorbed.reshape(len(graph.pairs), dof, -1, dof)
    assert Fit.of(store).covariances == pytest.approx(np.einsum("kikj->kij", blocks), abs=1e-4)

    rows, effects = rng.permutation(len(graph.pairs))[:20], rng.normal(size=(20, dof, dof))
    precisions, gradients = offsets.of_blocks(store, rows, np.array([0, 7]), effects)
    for block, own in enumerate((slice(7), slice(7, None))):
        effect = np.zeros((len(graph.pairs), dof, dof))
        effect[rows[own]] = effects[own]
        effect = effect.reshape(-1, dof)
        left = effect - absorbed @ effect
        assert precisions[block] == pytest.approx(effect.T @ left, abs=1e-3)
        assert gradients[block] == pytest.approx(effect.T @ errors, abs=1e-3)


@both
@seeds
def test_the_gate_predicts_the_change_in_the_score(dimension, seed):
    _, store, search = small(dimension, seed)
    row, before = store.judged()[-1:], score(store, *store.solver.evaluate())
    labels.revoke(store, row)
    search.evaluate()
    after = score(store, *store.solver.evaluate())
    gate.retest(store.tables, row, np.zeros(1), np.ones(1, bool), np.inf, 0)
    change = before.accepted + before.excluded - after.accepted - after.excluded
    assert store.verdicts["log_odds"][row] == pytest.approx(change, abs=0.05)


def spoiled(dimension, seed):
    world = simulate(Scenario("corridors", dimension, 400), seed)
    return sim.aliased(sim.scattered(sim.slipped(world, 20, seed), 0.3, seed), 0.2, seed)


def state(backend):
    result, store = backend.snapshot(), backend._store
    figures = result.poses, result.weights, result.chi2, backend.covariance(result.ids[-1])
    words = result.status, list(result.reasons), result.noise, backend.health(), store.slips
    return np.concatenate([each.ravel() for each in figures]), words


@both
@two_seeds
@pytest.mark.parametrize("raises", [False, True])
def test_a_trial_that_fails_or_raises_leaves_nothing_behind(dimension, seed, raises):
    backend = drive(spoiled(dimension, seed).graph)
    backend.result()
    store, reviewer = backend._store, backend._schedule.reviewer
    search, slip = reviewer.search, Slip(np.array([5]), np.array([3.0, 1.0]), -1.0)
    search.evaluate()
    backend.events()
    figures, words = state(backend)

    def worsen(change):
        change()
        search.evaluate()
        if raises:
            raise MemoryError
        search.score = -np.inf

    def changes():
        yield partial(labels.revoke, store, store.open_rows(accepted=True)[::2])
        yield partial(store.set_noise, 3 * store.model["factors"], (slip,))
        yield partial(store.set_bias, 0, np.full(store.solver.dof, 1e-3))
        yield partial(trials.restart, search, store.parameters())
        yield partial(
            trials.force, search, candidates(store, store.open_rows(False), pending=False)[0]
        )

    for change in changes():
        if raises:
            with pytest.raises(MemoryError), reviewer.skeleton.entered():
                search.attempt(partial(worsen, change))
        else:
            assert not search.attempt(partial(worsen, change))
        assert state(backend)[0] == pytest.approx(figures, rel=1e-6, abs=1e-7)
        assert state(backend)[1] == words
    assert backend.events() == []


@both
@two_seeds
def test_the_closing_review_never_lowers_the_score(dimension, seed, monkeypatch):
    backend, scores, review = drive(spoiled(dimension, seed).graph), [], Reviewer._try_all

    def watched(reviewer):
        before = score(reviewer.store, *reviewer.store.solver.evaluate()).total
        review(reviewer)
        scores.append((before, score(reviewer.store, *reviewer.store.solver.evaluate()).total))

    monkeypatch.setattr(Reviewer, "_try_all", watched)
    backend.result()
    assert scores
    assert all(after >= before - 1e-6 for before, after in scores)


@both
@two_seeds
def test_results_along_the_way_do_not_spoil_the_end(dimension, seed):
    world, backend = spoiled(dimension, seed), None
    for rows in np.array_split(np.arange(len(world.edges)), 5):
        backend = drive(world.graph, backend, rows)
        result = backend.result()
    assert Judge(world).solved(result.poses)
    assert (result.weights[world.false] == 0).all()


@both
@two_seeds
def test_verdicts_do_not_depend_on_the_unit_of_length(dimension, seed):
    world = spoiled(dimension, seed)
    graph, plain, judge = world.graph, solve(world.graph), Judge(world)
    for unit in (0.1, 10.0):
        lengths = np.where(np.arange(graph.information.shape[1]) < dimension, unit, 1.0)
        measurements = graph.measurements.copy()
        measurements[:, :dimension] *= unit
        information = graph.information / np.outer(lengths, lengths)
        scaled = solve(replace(graph, measurements=measurements, information=information), Config())
        assert scaled.status == plain.status, unit
        assert (scaled.weights[world.slipped] < 0.5) == (plain.weights[world.slipped] < 0.5), unit
        scaled.poses[:, :dimension] /= unit
        assert judge.solved(scaled.poses), unit
