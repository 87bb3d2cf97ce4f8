"""Registration speed beside SimpleITK, for one iteration and for the whole command.

    python benchmarks/registration.py [FIXED MOVING] [--iterations 20] [--repeats 3]

Without images it generates two 640x740 distance maps. It takes about a minute on two CPU cores.
The script also serves as SimpleITK's whole command, so it imports JAX only where it is needed.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import SimpleITK as sitk

COMMAND = Path(__file__).parents[1] / "experiments" / "register.py"
MESH = 4  # cells an axis, for 7 control points
SAMPLINGS = (1.0, 0.02)  # the shares of the pixels that SimpleITK is run with
PATIENCE = 2  # SimpleITK may take this many times our iterations to reach our metric


def generate_pair(folder: Path) -> list[Path]:
    """Signed distance maps of two lobed shapes, on a turned grid."""
    import numpy as np

    y, x = np.mgrid[-1:1:740j, -1:1:640j]
    paths = []
    for name, shift, twist in (("fixed", 0.0, 0.0), ("moving", 0.08, 0.3)):
        point = x - shift + 1j * (y + shift)
        angle = np.angle(point) + twist
        radius = 0.45 + 0.12 * np.cos(3 * angle) + (0.03 + shift / 2) * np.sin(5 * angle)
        mask = sitk.GetImageFromArray((np.abs(point) < radius).astype(np.uint8))
        mask.SetSpacing((0.30, 0.32))
        mask.SetDirection(sitk.Euler2DTransform((0, 0), np.radians(20)).GetMatrix())
        image = sitk.SignedMaurerDistanceMap(mask, squaredDistance=False, useImageSpacing=True)
        paths.append(folder / f"{name}.mha")
        sitk.WriteImage(image, paths[-1])
    return paths


class Peer:
    """SimpleITK's L-BFGS-B on the same problem."""

    def __init__(self, paths: list[Path], sampling: float, iterations: int) -> None:
        self.fixed, self.moving = (sitk.ReadImage(path, sitk.sitkFloat32) for path in paths)
        self.mesh = [MESH] * self.fixed.GetDimension()
        self.transform = sitk.BSplineTransformInitializer(self.fixed, self.mesh)
        self.method = method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMeanSquares()
        method.SetInterpolator(sitk.sitkLinear)
        method.MetricUseFixedImageGradientFilterOff()
        method.SetInitialTransformAsBSpline(self.transform)
        method.SetOptimizerAsLBFGSB(numberOfIterations=iterations)
        if sampling < 1:
            method.SetMetricSamplingStrategy(method.RANDOM)
            method.SetMetricSamplingPercentage(sampling, seed=1)

    def execute(self) -> sitk.Transform:
        return self.method.Execute(self.fixed, self.moving)

    def full_metric(self, transform: sitk.Transform) -> float:
        judge = sitk.ImageRegistrationMethod()
        judge.SetMetricAsMeanSquares()
        judge.SetInitialTransform(transform)
        return judge.MetricEvaluate(self.fixed, self.moving)

    def whole_command(self, out: Path) -> None:
        """Unlike ours, it draws no picture."""
        transform = self.execute()
        registered = sitk.Resample(self.moving, self.fixed, transform)
        sitk.WriteImage(registered, out / "Registered.mhd")
        sitk.WriteTransform(transform, out / "transform.tfm")


def our_iteration_seconds(paths: list[Path]) -> float:
    from mc_experiments.registration.driver import register

    ticks: list[float] = []
    register(*map(sitk.ReadImage, paths), on_iteration=lambda _: ticks.append(time.perf_counter()))
    return median_gap(ticks)


def peer_iteration_seconds(paths: list[Path], iterations: int = 10) -> float:
    """With gradient descent, whose iteration is like ours: one metric and one gradient."""
    peer, ticks = Peer(paths, 1.0, iterations), []
    peer.method.SetOptimizerAsRegularStepGradientDescent(1.0, 0.0, iterations, 0.5, 0.0)
    peer.method.AddCommand(sitk.sitkIterationEvent, lambda: ticks.append(time.perf_counter()))
    peer.execute()
    return median_gap(ticks)


def median_gap(ticks: list[float]) -> float:
    return statistics.median(b - a for a, b in itertools.pairwise(ticks))


def peer_iterations_to(target: float, paths: list[Path], sampling: float, limit: int) -> int:
    """The fewest iterations that reach `target` on every pixel, or else `limit`."""
    peer, reached = Peer(paths, sampling, limit), []

    def record() -> None:
        trial = sitk.BSplineTransformInitializer(peer.fixed, peer.mesh)
        trial.SetParameters(peer.method.GetOptimizerPosition())
        if not reached and peer.full_metric(trial) <= target:
            reached.append(peer.method.GetOptimizerIteration() + 1)

    peer.method.AddCommand(sitk.sitkIterationEvent, record)
    peer.execute()
    return min(reached, default=limit)


def command_seconds(arguments: list[object], scratch: Path, repeats: int) -> tuple[float, Path]:
    """The median time of a fresh process, and the output folder of the last."""
    seconds = []
    for _ in range(repeats):
        out = tempfile.mkdtemp(dir=scratch)
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments), "--out", out]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), Path(out)


def compare(paths: list[Path], iterations: int, repeats: int, scratch: Path) -> None:
    command = [COMMAND, *paths, "--iterations", iterations]
    command_seconds(command, scratch, 1)  # fills the compilation cache
    cached, _ = command_seconds(command, scratch, repeats)
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    ours, out = command_seconds(command, scratch, repeats)
    target = json.loads((out / "result.json").read_text())["metric"]
    print(f"Whole command\n  mc-optax: {ours:.2f} s to {target:.4g} in {iterations} iterations")
    print(f"  mc-optax, with its step in the compilation cache: {cached:.2f} s")
    for sampling in SAMPLINGS:
        needed = peer_iterations_to(target, paths, sampling, PATIENCE * iterations)
        arguments = [__file__, *paths, "--iterations", needed, "--peer-sampling", sampling]
        theirs, out = command_seconds(arguments, scratch, repeats)
        metric = Peer(paths, sampling, needed).full_metric(
            sitk.ReadTransform(out / "transform.tfm")
        )
        ratios = f"{theirs / ours:.2f}x our time, {theirs / cached:.2f}x with the cache"
        verdict = ratios if metric <= target else "short of our metric"
        print(
            f"  SimpleITK, {sampling:.0%} of the pixels: "
            f"{theirs:.2f} s to {metric:.4g} in {needed} iterations, {verdict}"
        )
    ours, theirs = our_iteration_seconds(paths), peer_iteration_seconds(paths)
    print(f"One iteration, every pixel\n  mc-optax: {ours * 1e3:.1f} ms")
    print(f"  SimpleITK: {theirs * 1e3:.1f} ms, {theirs / ours:.1f}x our time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", nargs="*", type=Path, help="FIXED MOVING")
    parser.add_argument("--iterations", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-sampling", type=float, help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if len(args.images) not in (0, 2) or min(args.iterations, args.repeats) < 1:
        parser.error("give two images or none, and positive counts")
    if args.peer_sampling:
        Peer(args.images, args.peer_sampling, args.iterations).whole_command(args.out)
        return
    with tempfile.TemporaryDirectory() as scratch:
        paths = args.images or generate_pair(Path(scratch))
        compare(paths, args.iterations, args.repeats, Path(scratch))


if __name__ == "__main__":
    main()
