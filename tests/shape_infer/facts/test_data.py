import numpy as np
import pytensor.tensor as pt
import pytest

from shape_infer.facts.data import number_of
from shape_infer.facts.groups import Groups, distinct, row_labels
from shape_infer.facts.walk import Walk

rng = np.random.default_rng(0)
KEYS = {
    "dense": rng.integers(-5, 5, 200).astype("int8"),
    "far apart": rng.integers(0, 9, 200) * 2**58,
    "unsigned": rng.integers(0, 9, 200).astype("uint64") + np.uint64(2**63),
    "all different": rng.permutation(200) * 1000,
    "booleans": rng.random(200) < 0.5,
    "none": np.empty(0, int),
}


@pytest.mark.parametrize("name", KEYS)
def test_distinct_values_are_those_of_numpy(name):
    got, expected = distinct(KEYS[name]), np.unique(KEYS[name], return_inverse=True)
    assert all(map(np.array_equal, got, expected))


@pytest.mark.parametrize("other", ["far apart", "all different", "booleans"])
def test_rows_share_a_group_exactly_if_they_are_equal(other):
    table = np.c_[KEYS["dense"], KEYS[other]].astype(float)
    groups = Groups.of([row_labels(table.T, 1)], np.arange(200))
    assert len(groups) == len(np.unique(table, axis=0))
    assert np.array_equal(table[groups.first][groups.label], table)


@pytest.mark.parametrize(
    ("data", "number"),
    [
        (np.full(99, 2.5), 2.5),
        (np.arange(99) == 1, None),
        (np.r_[0.0, -0.0, np.zeros(97)], None),
        (np.nan, None),
        (2**60 + 1, None),
        (np.empty(0), None),
    ],
)
def test_a_number_is_in_every_entry_and_exact(data, number):
    assert number_of(pt.constant(data)) == number


def test_a_walk_gives_inputs_first_and_says_if_it_was_cut():
    def halves(n):
        return [n // 2, n // 3] if n > 1 else None

    whole, cut = Walk([12], halves, 100), Walk([12], halves, 2)
    order = list(whole)
    assert all(order.index(k) < order.index(n) for n in whole.steps for k in whole[n])
    assert (sorted(whole.ends), whole.is_cut) == ([0, 1], False)
    assert (cut.steps, cut.is_cut) == ([6, 12], True)
