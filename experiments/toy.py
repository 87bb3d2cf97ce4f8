"""Draw the paper's Figure 2, and tabulate where the paths from 100 starts end.

    python experiments/toy.py    # seconds on 2 cores

The published formula stops short of the minima, and our default reaches them.
See docs/reproduction.md.
"""

from mc_experiments.cli import run

if __name__ == "__main__":
    run("toy")
