"""An operator's verdict on an edge that has been folded."""

from __future__ import annotations

from robust_backend.lifelong.history import History
from robust_backend.robust.doubts.map_fit import INLIER
from robust_backend.robust.overrides import check_vetoable
from robust_backend.robust.store.tables import INVALID, UNTESTED, Reason


def relabel(history: History, row: int, trusted: bool) -> bool:
    """Record it, and return whether the map agrees with it as it is. If not, nothing is changed."""
    edge = history.edges.rows[row]
    if edge["status"] == INVALID or (trusted and edge["reason"] == Reason.ONLY_LINK):
        return True
    if not trusted:
        check_vetoable(edge)
    if edge["weight"] < INLIER if trusted else edge["weight"] > 0:
        return False
    edge["reason"], edge["weight"] = Reason.TRUSTED if trusted else Reason.VETOED, trusted
    edge["told"], history.first_untold = UNTESTED, min(row, history.first_untold)
    return True
