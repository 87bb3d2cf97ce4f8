"""Where downloads, decoded images and compiled programs are kept between runs."""

from pathlib import Path

import platformdirs


def cache_folder(kind: str) -> Path:
    return platformdirs.user_cache_path("mc-optax") / kind
