"""Fit a sine with Flax Linen's `TrainState`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.training.train_state import TrainState

import mc_optax as mc


def main() -> float:
    x = jnp.linspace(-3, 3, 128)[:, None]
    model = nn.Sequential([nn.Dense(32), nn.tanh, nn.Dense(1)])
    params = model.init(jax.random.key(0), x)
    state = TrainState.create(apply_fn=model.apply, params=params, tx=mc.adam_mc(1e-2))

    @jax.jit
    def step(state: TrainState) -> tuple[TrainState, jax.Array]:
        loss, grads = jax.value_and_grad(
            lambda params: jnp.mean((state.apply_fn(params, x) - jnp.sin(x)) ** 2)
        )(state.params)
        return state.apply_gradients(grads=grads), loss

    for _ in range(500):
        state, loss = step(state)
    return float(loss)


if __name__ == "__main__":
    print(f"squared error: {main():.5f}")
