"""A closure that is not accepted, with the witnesses that agree with it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from robust_backend.robust import support
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.rates import LOOK_ALIKES

SEARCHED = 2000  # the latest closures, among which witnesses and suspects are sought
MOST_WITNESSES = 60
SPOKESMEN = 5
STRONGEST_WITNESS = 15.0  # log-odds


@dataclass(frozen=True)
class Group:
    """A closure that is not accepted, and those that agree with it."""

    lead: int
    rows: np.ndarray
    spokesmen: list[int]  # the lead, and one from each of the nearest other runs
    run_size: int  # of the lead's run
    independent: float  # log-odds from the other runs
    support: float  # those, and from the runs' lengths

    @property
    def standing(self) -> float:
        """What it brings to a contest, where a longer run breaks a tie."""
        return self.support + np.log(self.run_size)


def gather(ledger: Ledger, lead: int, depth: int = SEARCHED) -> Group:
    """Find a closure's witnesses. Each other run counts once, by its best agreement."""
    found = np.empty((MOST_WITNESSES, 3))
    found = found[: support.find_witnesses(ledger.court, int(lead), depth, found)]
    rows = np.r_[lead, found[:, 0]].astype(np.int64)
    runs = ledger.verdicts["run"][rows]
    size = int((runs == runs[0]).sum())
    # A noisy run breaks into fragments, but nearly every closure around the lead still agrees.
    crowd = 1 + int((found[:, 2] <= 1.5 * np.arange(1, len(rows))).sum())
    others = np.flatnonzero(runs[1:] != runs[0])
    others = others[np.argsort(-found[others, 1])]
    others = np.sort(others[np.unique(runs[1:][others], return_index=True)[1]])
    independent, count = _joint_evidence(found[others, 1], found[others, 2])
    spokesmen = [int(lead), *rows[1 + others[: min(count, SPOKESMEN)]].tolist()]
    return Group(
        int(lead),
        rows,
        spokesmen,
        size,
        independent,
        independent + ledger.run_support(max(size, crowd if crowd > LOOK_ALIKES else 0)),
    )


def _joint_evidence(agreement: np.ndarray, searched: np.ndarray) -> tuple[float, int]:
    """The log-odds that the nearest witnesses add, and how many of them it takes.

    If the lead is true, some share of the closures around it are too. So each one that was
    searched and does not agree counts against it, and a wide search cannot win by chance.
    """
    if not len(agreement):
        return 0.0, 0
    shares = np.array([[0.003], [0.03], [0.1], [0.4]])
    ratios = np.exp(np.minimum(agreement - support.AGREES, STRONGEST_WITNESS))
    totals = np.log1p(shares / (1 - shares) * ratios).cumsum(1) + searched * np.log1p(-shares)
    totals = totals.max(0) - 1.0
    best = int(np.argmax(totals))
    return (float(totals[best]), best + 1) if totals[best] > 0 else (0.0, 0)
