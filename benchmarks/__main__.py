"""Measure our speed beside the peers on the device that is present, and write a table and a chart.

python -m benchmarks    # 20 minutes on 2 cores

It needs the `experiments` extra. Without PyTorch, or on a TPU, the PyTorch peers are left out.
"""

import argparse
import importlib
import importlib.metadata
import os
import platform
import tempfile
from pathlib import Path

PARTS = ("optimizer_step", "training", "startup")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--out", type=Path, help="by default docs/speed/, with --only runs/speed/")
    args = parser.parse_args()
    out = args.out or Path("docs" if args.only == PARTS else "runs", "speed")

    with tempfile.TemporaryDirectory() as cache:
        # JAX has to leave PyTorch its share of a GPU.
        os.environ |= {"XDG_CACHE_HOME": cache, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        import jax

        from benchmarks.section import chart
        from mc_experiments.reporting.pictures import publish

        sections = [importlib.import_module(f"benchmarks.{part}").measure() for part in args.only]
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    versions = (f"{p} {installed[p]}" for p in ("jax", "optax", "torch") if p in installed)
    opening = (
        f"Written by `{' '.join([parser.prog, '--only', *args.only])}`. Device: "
        f"{jax.devices()[0].device_kind}, {os.cpu_count()} {platform.machine()} cores. "
        f"Versions: {', '.join(versions)}."
    )
    text = "\n\n".join([opening, *(f"## {title}\n\n{text}" for title, text, _ in sections)])
    publish(out, f"{jax.default_backend()}-jax-{jax.__version__}", text, chart(sections))


if __name__ == "__main__":
    main()
