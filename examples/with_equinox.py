"""Fit a sine with Equinox, whose trees hold `None` in place of functions."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

import mc_optax as mc


def main() -> float:
    x = jnp.linspace(-3, 3, 128)[:, None]
    model = eqx.nn.MLP(1, 1, width_size=32, depth=2, key=jax.random.key(0))
    optimizer = mc.adabelief_mc(1e-2)
    state = optimizer.init(eqx.filter(model, eqx.is_array))

    @eqx.filter_value_and_grad
    def squared_error(model: eqx.Module) -> jax.Array:
        return jnp.mean((jax.vmap(model)(x) - jnp.sin(x)) ** 2)

    @eqx.filter_jit
    def step(model: eqx.Module, state: optax.OptState) -> tuple:
        loss, grads = squared_error(model)
        updates, state = optimizer.update(grads, state, model)
        return eqx.apply_updates(model, updates), state, loss

    for _ in range(500):
        model, state, loss = step(model, state)
    return float(loss)


if __name__ == "__main__":
    print(f"squared error: {main():.5f}")
