"""Show why the default is guarded: ordinary models under Optax, published MC and our default.

    python experiments/stability.py    # offline, a few minutes on 2 cores

See docs/guide.md.
"""

from mc_experiments.cli import run

if __name__ == "__main__":
    run("stability")
