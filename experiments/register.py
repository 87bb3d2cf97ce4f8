"""Register MOVING to FIXED with a cubic B-spline, in 2D or 3D.

    python experiments/register.py FIXED MOVING [--iterations N] [--out DIR]

A 640x740 pair takes about 2 seconds on two CPU cores. On the distance maps of
docs/registration.md, mean squares falls from 86 to under 2 within 20 iterations.
"""

from mc_experiments.cli import run

if __name__ == "__main__":
    run("register")
