"""The compiled programs of a run. Each device runs them on its part of the batch."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from mc_experiments.data.types import Split
from mc_experiments.models import MODELS
from mc_experiments.models.layers import DEVICE_AXIS
from mc_experiments.settings import Plan
from mc_experiments.training import augment, optimizers

INITIALIZE, SHUFFLE, AUGMENT = range(3)  # the random streams of a seed


class Tally(NamedTuple):
    loss: jax.Array  # summed over images
    correct: jax.Array
    images: jax.Array

    @classmethod
    def zero(cls) -> "Tally":
        return cls(jnp.zeros((), jnp.float32), jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32))

    def means(self) -> tuple[float, float]:
        """The loss, and the accuracy in percent."""
        return float(self.loss) / int(self.images), 100 * int(self.correct) / int(self.images)


class State(NamedTuple):
    """All that the next step depends on, so that a run can resume at any step."""

    variables: dict[str, Any]  # Flax's `params` and `batch_stats`
    optimizer: optax.OptState
    seed: jax.Array
    step: jax.Array
    order: jax.Array  # of the training images in this epoch
    tally: Tally  # of this epoch so far


@dataclasses.dataclass(frozen=True)
class Steps:
    """The seed is in the state and not here, so that runs of all seeds share their programs."""

    plan: Plan
    classes: int
    train_images: int
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    @property
    def per_epoch(self) -> int:
        """The last, smaller batch is left out. Fewer images than one batch are repeated."""
        return max(1, self.train_images // self.plan.batch_size)

    @property
    def model(self) -> nn.Module:
        return MODELS[self.plan.model](self.classes, self.plan.width)

    @functools.cached_property
    def optimizer(self) -> optax.GradientTransformation:
        return optimizers.build(self.plan, self.per_epoch)

    def start(self, seed: jax.Array) -> State:
        image = jnp.zeros((1, self.plan.image_size, self.plan.image_size, 3))
        variables = self.model.init(_key(seed, INITIALIZE, 0), image)
        return State(
            variables=dict(variables),
            optimizer=self.optimizer.init(variables["params"]),
            seed=seed,
            step=jnp.zeros((), jnp.int32),
            order=jnp.arange(self.train_images),
            tally=Tally.zero(),
        )

    def train(
        self, state: State, split: Split, count: jax.Array, stop: jax.Array
    ) -> tuple[State, tuple[jax.Array, Tally, jax.Array]]:
        """Take `count` steps, or none if any host wants to stop, and report to every host."""
        stop = jax.lax.pmax(stop, DEVICE_AXIS)
        count = jnp.where(stop, 0, count)
        state = jax.lax.fori_loop(0, count, lambda _, state: self.step(state, split), state)
        return state, (state.step, state.tally, stop)

    def step(self, state: State, split: Split) -> State:
        plan = self.plan
        epoch, index = divmod(state.step, self.per_epoch)
        order, tally = jax.lax.cond(
            index == 0,
            lambda: (
                jax.random.permutation(_key(state.seed, SHUFFLE, epoch), self.train_images),
                Tally.zero(),
            ),
            lambda: (state.order, state.tally),
        )
        chosen = order[self._positions(index) % self.train_images]
        key = _key(state.seed, AUGMENT, state.step)
        moves = augment.own_part(augment.draw_moves(key, plan.batch_size, plan.padding, plan.flip))
        images = augment.move(self._images(split, chosen), moves)

        def loss(params: optax.Params) -> tuple[jax.Array, Any]:
            logits, statistics = self.model.apply(
                {**state.variables, "params": params},
                self._inputs(images),
                train=True,
                mutable="batch_stats",
            )
            batch = _tally(logits, split.labels[chosen], jnp.ones(len(chosen), bool))
            return batch.loss / plan.batch_size, (statistics, batch)

        params = state.variables["params"]
        grads, (statistics, batch) = jax.grad(loss, has_aux=True)(params)
        grads, batch = jax.lax.psum((grads, batch), DEVICE_AXIS)
        updates, optimizer = self.optimizer.update(grads, state.optimizer, params)
        return state._replace(
            variables={**statistics, "params": optax.apply_updates(params, updates)},
            optimizer=optimizer,
            step=state.step + 1,
            order=order,
            tally=optax.tree.add(tally, batch),
        )

    def evaluate(self, variables: dict[str, Any], split: Split) -> Tally:
        """Every image counts once: the last batch is filled with ones that do not count."""
        size = len(split.labels)

        def add_batch(index: jax.Array, tally: Tally) -> Tally:
            positions = self._positions(index)
            chosen = jnp.minimum(positions, size - 1)
            logits = self.model.apply(variables, self._inputs(self._images(split, chosen)))
            return optax.tree.add(tally, _tally(logits, split.labels[chosen], positions < size))

        batches = -(-size // self.plan.batch_size)
        return jax.lax.psum(jax.lax.fori_loop(0, batches, add_batch, Tally.zero()), DEVICE_AXIS)

    def _positions(self, batch: jax.Array) -> jax.Array:
        return batch * self.plan.batch_size + augment.own_part(jnp.arange(self.plan.batch_size))

    def _images(self, split: Split, chosen: jax.Array) -> jax.Array:
        return split.images[chosen].reshape(-1, self.plan.image_size, self.plan.image_size, 3)

    def _inputs(self, images: jax.Array) -> jax.Array:
        standard = (images / 255 - jnp.array(self.mean)) / jnp.array(self.deviation)
        return standard.astype(self.plan.precision)


def flat(split: Split) -> Split:
    """A row an image, as the steps take it. A TPU would pad a last axis of three channels."""
    return split._replace(images=split.images.reshape(len(split.images), -1))


def _key(seed: jax.Array, stream: int, index: jax.Array | int) -> jax.Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), stream), index)


def _tally(logits: Any, labels: Any, counts: jax.Array) -> Tally:
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    return Tally(
        losses.sum(where=counts), (logits.argmax(-1) == labels).sum(where=counts), counts.sum()
    )
