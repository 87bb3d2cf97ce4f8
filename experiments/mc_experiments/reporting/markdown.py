"""Markdown in which a user's text stays text."""

import re
from collections.abc import Iterable, Sequence

import numpy as np


def escape(text: object) -> str:
    """An underscore inside a word means nothing to Markdown, and is left readable."""
    return re.sub(
        r"[\\`*<>\[\]|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(text).split())
    )


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(escape, line))} |" for line in lines)


def mean_and_deviation(values: Sequence[float], style: str = ".2f") -> str:
    if len(values) < 2:
        return "".join(format(value, style) for value in values)
    return f"{np.mean(values):{style}} ± {np.std(values, ddof=1):{style}}"
