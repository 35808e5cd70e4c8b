"""Tables keep their rows as they grow, and a large one is seldom copied."""

import subprocess
import sys

import numpy as np

from robust_backend.solver import growth


def test_a_small_table_doubles_and_a_large_one_reserves_far_more():
    for rows, least in ((100, 200), (growth.LARGE // 8, 16 * growth.LARGE // 8)):
        table = np.arange(rows)
        longer = growth.grown(table, rows + 1)
        assert len(longer) >= least
        assert (longer[:rows] == table).all() and not longer[rows : 2 * rows].any()
    assert len(growth.grown(np.arange(100), 101)) == 200


def test_nothing_is_reserved_under_a_limit_on_the_address_space():
    script = """
import resource, numpy as np
from robust_backend.solver import growth
resource.setrlimit(resource.RLIMIT_AS, (2**36, 2**36))
print(growth.grown(np.zeros(growth.LARGE, np.uint8), growth.LARGE + 1).nbytes // growth.LARGE)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "2"
