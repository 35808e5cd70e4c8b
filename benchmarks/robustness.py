"""How often the map is right, by the rules of the judges in `robust_backend.simulation`."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from benchmarks.cases import clean_cases
from benchmarks.solvers import OURS, Trial, attempt, available
from benchmarks.table import row
from robust_backend import Kind
from robust_backend import simulation as sim


def worlds(options: Namespace) -> None:
    """Random worlds with mixed faults, and a line for each failure."""
    solvers = options.solvers or ["online", "batch"]
    solved: Counter[str] = Counter()
    seeds = range(options.first_seed, options.first_seed + options.count)
    for seed in seeds:
        world = sim.random_world(seed)
        judge, failures = sim.Judge(world), []
        for solver in solvers:
            trial = attempt(solver, world, judge, options.config, options.limit)
            solved[solver] += trial.verdict == "solved"
            if trial.verdict != "solved":
                failures.append(f"{solver}: {_what_went_wrong(trial, world, judge)}")
        if failures:
            print(f"seed {seed}: {' | '.join(failures)} | {world.description}", flush=True)
    for solver in solvers:
        print(f"{solver}: {solved[solver]} of {len(seeds)} solved, from seed {seeds.start}")


def situations(options: Namespace) -> None:
    """One small world for each kind of fault, on three seeds. Cells are metres of error."""
    solvers = [name for name in options.solvers or ("online", "batch") if name in OURS]
    solved: Counter[str] = Counter()
    seeds = range(options.first_seed, options.first_seed + 3)
    row("", "seed", "allowed", *solvers)
    for name, make in sim.SITUATIONS.items():
        for seed in seeds:
            world = make(seed)
            judge = sim.OracleJudge(world)
            trials = [attempt(s, world, judge, options.config, options.limit) for s in solvers]
            row(name, seed, judge.allowed, *(_metres(trial, judge) for trial in trials))
            solved.update(s for s, trial in zip(solvers, trials) if trial.verdict == "solved")
    row(f"solved, of {len(sim.SITUATIONS) * len(seeds)}", "", "", *(solved[s] for s in solvers))


def _metres(trial: Trial, judge: sim.OracleJudge) -> float | str:
    if not trial.answer:
        return trial.cell
    error = judge.error(trial.answer.poses)
    if trial.verdict == "solved":
        return error
    return f"{error:.3g} wrong" if error > judge.allowed else "live wrong"


def faults(options: Namespace) -> None:
    """Each graph with each fault, beside GTSAM's GNC and ISAM2 with DCS. Cells are seconds."""
    solvers = options.solvers or [*filter(available, ("online", "batch", "gtsam-gnc", "isam2-dcs"))]
    solved: Counter[str] = Counter()
    cases = 0
    for name, clean in clean_cases(options):
        judge = sim.Judge(clean)
        row(name, *solvers)
        for fault, world in _spoiled(clean, options.first_seed):
            trials = [attempt(s, world, judge, options.config, options.limit) for s in solvers]
            row(f"  {fault}", *(trial.cell for trial in trials))
            solved.update(s for s, trial in zip(solvers, trials) if trial.verdict == "solved")
            cases += 1
    row(f"solved, of {cases}", *(solved[solver] for solver in solvers))


def _spoiled(clean: sim.World, seed: int) -> Iterator[tuple[str, sim.World]]:
    yield "clean", clean
    for share in (0.1, 0.5, 0.9):
        yield f"scattered {share:.0%}", sim.scattered(clean, share, seed)
    yield "nearby 30%", sim.nearby(clean, 0.3, seed)
    yield "aliased 30%", sim.aliased(clean, 0.3, seed)
    for factor in (0.1, 10):
        yield f"30%, sigmas x{factor}", sim.misstated(sim.scattered(clean, 0.3, seed), factor)


def _what_went_wrong(trial: Trial, world: sim.World, judge: sim.Judge) -> str:
    if not (answer := trial.answer):
        return trial.verdict
    true = (world.edges.kinds == Kind.CLOSURE) & ~world.false
    live = "" if answer.live is None else f" (live {judge.error(answer.live) / judge.allowed:.1f})"
    return (
        f"{judge.error(answer.poses) / judge.allowed:.1f} times the limit{live}, "
        f"{(answer.accepted & world.false).sum()} false accepted, "
        f"{(~answer.accepted & true).sum()} true rejected"
    )
