"""The table in docs/performance.md: `python table.py` on a GPU, and `python table.py ES_BARS` on a CPU.

Both sides of a row do the same work, unless its label begins with "not like for like".
"""

import importlib
import itertools
import sys

from timing import print_table

ON_A_GPU = ("gpu_loops", "ppo_training", "dqn_update", "search")

if __name__ == "__main__":
    jobs = {"cpu_backtests": sys.argv[1:], "cpu_training": []} if sys.argv[1:] else dict.fromkeys(ON_A_GPU, ())
    print_table(
        itertools.chain.from_iterable(importlib.import_module(name).rows(*given) for name, given in jobs.items())
    )
