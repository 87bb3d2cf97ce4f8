"""Run the paper's Tables 1-3, or any part of them, and write a report.

    python experiments/reproduce.py --dry-run    # lists the 216 runs, which need a GPU or TPU
    python experiments/reproduce.py --datasets digits --models resnet18 --optimizers adam adam_mc

The second makes six runs of a minute each on 2 cores. See docs/reproduction.md.
"""

from mc_experiments.cli import run

if __name__ == "__main__":
    run("reproduce")
