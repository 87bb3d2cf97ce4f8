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
    parser.add_argument("--out", type=Path, default=Path("docs/speed"))
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as cache:
        # JAX has to leave PyTorch its share of a GPU.
        os.environ |= {"XDG_CACHE_HOME": cache, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        for part in args.only:
            record(part, args.out)


def record(part: str, out: Path) -> None:
    import jax

    from benchmarks.section import chart
    from mc_experiments.reporting.pictures import publish

    section = importlib.import_module(f"benchmarks.{part}").measure()
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    versions = (f"{p} {installed[p]}" for p in ("jax", "optax", "torch") if p in installed)
    text = (
        f"Written by `python -m benchmarks --only {part}`. Device: "
        f"{jax.devices()[0].device_kind}, {os.cpu_count()} {platform.machine()} cores. "
        f"Versions: {', '.join(versions)}.\n\n## {section.title}\n\n{section.text}"
    )
    publish(out, f"{part}-{jax.default_backend()}-jax-{jax.__version__}", text, chart(section))


if __name__ == "__main__":
    main()
