"""Fixed draws across the classes. They do not depend on a run's seed, so that runs compare."""

import numpy as np

TEST_SHARE = 0.2


def _ranks(labels: np.ndarray) -> np.ndarray:
    """A shuffled numbering of each class, from 0. `RandomState`'s stream never changes."""
    order = np.lexsort((np.random.RandomState(0).permutation(len(labels)), labels))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def draw(labels: np.ndarray, count: int) -> np.ndarray:
    """The ascending indices of `count` examples, taken from each class in turn."""
    return np.sort(np.lexsort((labels, _ranks(labels)))[:count])


def hold_out(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Training and test indices. Each class of two or more is found in both."""
    sizes = np.bincount(labels)[labels]
    tested = _ranks(labels) < np.maximum(np.round(TEST_SHARE * sizes), sizes > 1)
    return np.flatnonzero(~tested), np.flatnonzero(tested)
