"""`mc-optax register`: deformable registration of two image files."""

import dataclasses
import importlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import tyro

from mc_experiments.registration import settings


@dataclasses.dataclass(frozen=True)
class Options:
    """Register MOVING to FIXED with a cubic B-spline, by mean squares, in 2D or 3D."""

    fixed: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="FIXED")]
    """The image to align with, in any format that SimpleITK reads."""
    moving: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="MOVING")]
    """The image to deform."""
    optimizer: str = settings.OPTIMIZER
    """itk_adam (constant rate), or adam, radam, adabelief (falling rate), also + _mc, _mc_paper."""
    iterations: int = settings.ITERATIONS
    """Steps of the optimizer."""
    grid: int = settings.GRID
    """Control points along each axis."""
    learning_rate: float | None = None
    """The first rate, a physical length. Default: from the grid spacing; 0.1 for itk_adam."""
    b1: float | None = None
    """Decay of the first moment. Default: 0.6; 0.9 for itk_adam."""
    b2: float | None = None
    """Decay of the second moment. Default: 0.9; 0.999 for itk_adam."""
    out: Path | None = None
    """The output folder. Default: one under runs/, named after the images and the settings."""


def run(options: Options) -> None:
    import jax

    from mc_experiments.progress import progress_bar
    from mc_experiments.registration import output
    from mc_experiments.registration.bspline import ControlGrid
    from mc_experiments.registration.driver import register
    from mc_experiments.registration.files import read_image
    from mc_experiments.registration.optimizers import make_optimizer
    from mc_experiments.user_cache import keep_compiled_programs

    keep_compiled_programs()
    print(f"device: {jax.devices()[0].device_kind}")
    fixed, moving = read_image(options.fixed), read_image(options.moving)
    tuning = {"learning_rate": options.learning_rate, "b1": options.b1, "b2": options.b2}
    grid = ControlGrid(fixed, options.grid)
    optimizer = make_optimizer(options.optimizer, grid, options.iterations, **tuning)
    config = dataclasses.asdict(options) | {
        "fixed": output.fingerprint(fixed),
        "moving": output.fingerprint(moving),
    }
    del config["out"]
    name = f"register-{options.fixed.stem:.40}-{options.moving.stem:.40}-{options.optimizer}"
    folder = options.out or output.default_folder(name, config)

    if output.is_finished(folder, config):
        print("This registration has already been run.")
    else:
        with output.staged(folder) as stage, ThreadPoolExecutor() as pool:
            # Matplotlib loads while XLA compiles, which saves a tenth of a short run.
            picture = pool.submit(importlib.import_module, "mc_experiments.registration.picture")
            with progress_bar("Registering", options.iterations) as advance:
                result = register(
                    fixed,
                    moving,
                    optimizer,
                    iterations=options.iterations,
                    grid=options.grid,
                    on_iteration=lambda metric: advance(note=f"mean squares {metric:.5g}"),
                )
            output.write(stage, config, result)
            picture.result().save_picture(stage / output.PICTURE, fixed, moving, result.transform)
    print(output.summary(folder))
