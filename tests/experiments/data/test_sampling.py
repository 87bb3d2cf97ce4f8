import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mc_experiments.data.sampling import draw, hold_out

label_lists = st.lists(st.integers(0, 5), min_size=1, max_size=80).map(np.array)


@given(label_lists)
def test_holding_out_divides_every_class_of_two_or_more(labels):
    train, test = hold_out(labels)
    assert sorted([*train, *test]) == list(range(len(labels)))
    assert set(labels[train]) == set(labels)
    assert set(labels[test]) == set(np.flatnonzero(np.bincount(labels) > 1))


@given(label_lists, st.integers(1, 100))
def test_a_draw_is_as_even_as_the_classes_allow(labels, count):
    kept = draw(labels, count)
    assert len(set(kept)) == len(kept) == min(count, len(labels))
    taken, sizes = (np.bincount(x, minlength=6) for x in (labels[kept], labels))
    assert (taken >= np.minimum(sizes, taken.max() - 1)).all()
