import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

from mc_experiments.data.types import Split
from mc_experiments.models.layers import DEVICE_AXIS
from mc_experiments.settings import Settings
from mc_experiments.training import augment, optimizers
from mc_experiments.training.planning import make_plan
from mc_experiments.training.steps import Steps
from tests.experiments import support  # noqa: F401 - adds the tiny model


def make_steps(images=20, **settings):
    plan = make_plan(Settings(**{"dataset": "cifar10", "model": "tiny", **settings}))
    return Steps(plan, 10, images, (0.5,) * 3, (0.25,) * 3)


def make_split(count, size=32):
    rng = np.random.default_rng(0)
    return Split(
        rng.integers(256, size=(count, size * size * 3), dtype=np.uint8), np.arange(count) % 10
    )


def test_the_defaults_of_the_papers_datasets_are_its_recipe():
    for dataset in ("cifar10", "cifar100", "tiny_imagenet"):
        plan = make_plan(Settings(dataset=dataset))
        assert (plan.epochs, plan.batch_size, plan.learning_rate) == (100, 128, 1e-3)
        assert (plan.image_size, plan.padding, plan.flip, plan.width) == (32, 4, True, 64)


def test_accelerators_compute_in_bfloat16_by_default(monkeypatch):
    assert make_plan(Settings()).precision == "float32"
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    assert make_plan(Settings()).precision == "bfloat16"
    assert make_plan(Settings(precision="float32")).precision == "float32"


def test_a_move_pads_with_black_crops_and_flips():
    images = np.random.default_rng(0).integers(1, 256, (2000, 6, 6, 3), dtype=np.uint8)
    moves = np.asarray(augment.draw_moves(jax.random.key(0), len(images), 2, True))
    assert len(np.unique(moves, axis=0)) == 5 * 5 * 2
    padded = np.pad(images, [(0, 0), (2, 2), (2, 2), (0, 0)])
    moved = np.asarray(augment.move(images, moves))
    for image, (down, right, flip), actual in zip(padded, moves, moved, strict=True):
        crop = image[2 - down : 8 - down, 2 - right : 8 - right]
        np.testing.assert_array_equal(actual, crop[:, ::-1] if flip else crop)


@pytest.mark.parametrize(("devices", "images"), [(1, 37), (4, 37), (4, 3)])
def test_every_test_image_counts_once(devices, images):
    steps, split = make_steps(batch_size=16), make_split(images)
    variables = jax.jit(steps.start)(np.int32(0)).variables
    evaluate = jax.pmap(
        lambda _: steps.evaluate(variables, jax.tree.map(jnp.asarray, split)), DEVICE_AXIS
    )
    tally = jax.tree.map(lambda x: x[0], jax.device_get(evaluate(np.zeros(devices))))
    logits = steps.model.apply(variables, (split.images.reshape(-1, 32, 32, 3) / 255 - 0.5) / 0.25)
    assert (tally.images, tally.correct) == (images, (logits.argmax(1) == split.labels).sum())
    losses = -jax.nn.log_softmax(logits)[np.arange(images), split.labels]
    np.testing.assert_allclose(tally.loss, losses.sum(), rtol=1e-5)


def test_each_epoch_is_a_new_permutation():
    steps, split = make_steps(batch_size=10), jax.tree.map(jnp.asarray, make_split(20))
    step = jax.pmap(lambda state: steps.step(state, split), DEVICE_AXIS)
    state, orders = jax.pmap(steps.start)(np.zeros(1, np.int32)), []
    for _ in range(4):
        state = step(state)
        orders.append(np.asarray(state.order)[0].tolist())
    assert orders[0] == orders[1] != orders[2] == orders[3]
    assert sorted(orders[0]) == sorted(orders[2]) == list(range(20))


@pytest.mark.parametrize(("epochs", "last_fast_step"), [(100, 240), (10, 24), (2, 6)])
def test_the_rate_drops_tenfold_after_four_fifths(epochs, last_fast_step):
    optimizer = optimizers.build(make_plan(Settings(optimizer="adam", epochs=epochs)), 3)
    one = jnp.ones(())

    def step(state, _):
        return optimizer.update(one, state, one)[::-1]

    updates = jax.lax.scan(step, optimizer.init(one), length=3 * epochs)[1]
    expected = np.where(np.arange(3 * epochs) < last_fast_step, -1e-3, -1e-4)
    np.testing.assert_allclose(updates, expected, rtol=1e-4)


@pytest.mark.parametrize("suffix", ["", "_gc", "_mc_paper", "_mc"])
@pytest.mark.parametrize(("rule", "decay"), [("adam", 0), ("radam", 1e-4), ("adabelief", 1e-4)])
def test_each_optimizer_name_is_the_authors_with_their_settings(rule, decay, suffix):
    torch = pytest.importorskip("torch")
    from benchmarks.torch_optimizers import Published

    rng = np.random.default_rng(0)
    start, grads = rng.normal(size=(4, 6)), rng.normal(size=(10, 4, 6)) * 1e-3
    reference = Published([torch.tensor(start)], rule, suffix[1:3], weight_decay=decay)
    # So wide a limit is never reached, which makes the guarded optimizers comparable too.
    settings = Settings(optimizer=rule + suffix, max_shift=1e6 if suffix == "_mc" else None)
    with jax.enable_x64():
        optimizer, params = optimizers.build(make_plan(settings), 100), jnp.asarray(start.T)
        state, update = optimizer.init(params), jax.jit(optimizer.update)
        for grad in grads:
            reference.step([torch.tensor(grad)])
            updates, state = update(grad.T, state, params)
            params += updates
    np.testing.assert_allclose(
        np.asarray(params).T - start, reference.params[0].numpy() - start, 1e-6
    )


@pytest.mark.parametrize("model", ["resnet18", "vgg16"])
def test_the_whole_step_lowers_for_accelerators_with_their_own_convolution(model):
    steps, scalar = make_steps(model=model, precision="bfloat16"), np.int32(0)
    state = jax.eval_shape(steps.start, scalar)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state.variables)} == {"float32"}
    mesh = jax.sharding.AbstractMesh((4,), (DEVICE_AXIS,), (jax.sharding.AxisType.Auto,))
    whole = PartitionSpec()
    mapped = jax.shard_map(steps.train, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    exported = jax.export.export(jax.jit(mapped), platforms=["tpu", "cuda"])(
        state, make_split(20), scalar, scalar
    )
    lines = [
        line for line in exported.mlir_module().splitlines() if "stablehlo.convolution" in line
    ]
    assert lines and all("bf16" in line for line in lines)
