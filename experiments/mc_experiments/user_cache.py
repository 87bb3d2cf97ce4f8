"""Where downloads, decoded images and compiled programs are kept between runs."""

from pathlib import Path

import platformdirs

COMPILED_BYTES = 2**30


def cache_folder(kind: str) -> Path:
    return platformdirs.user_cache_path("mc-optax") / kind


def keep_compiled_programs() -> None:
    """Turn on JAX's compilation cache, unless the user has given it a folder."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
        jax.config.update("jax_compilation_cache_max_size", COMPILED_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
