import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given, settings
from hypothesis import strategies as st

from gym_mc.spaces import Labels, indexer_for, table_indexers

sizes, starts = st.integers(1, 4), st.integers(-3, 3)
shapes = st.sampled_from([(1,), (3,), (2, 2)])
leaves = st.one_of(
    st.builds(spaces.Discrete, sizes, start=starts),
    st.builds(spaces.MultiBinary, shapes),
    st.lists(st.tuples(sizes, starts), min_size=1, max_size=3).map(
        lambda parts: spaces.MultiDiscrete([n for n, _ in parts], start=[start for _, start in parts])
    ),
    st.builds(lambda shape, n: spaces.MultiDiscrete(np.full(shape, n), dtype=np.int8), shapes, sizes),
)
finite_spaces = st.recursive(
    leaves,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)


@settings(max_examples=150)
@given(finite_spaces, st.data())
def test_numbers_and_elements_correspond_singly_and_in_batches(space, data):
    indexer = indexer_for(space)
    numbers = data.draw(st.lists(st.integers(0, indexer.size - 1), min_size=1, max_size=4))
    singles = [indexer.element(number) for number in numbers]
    assert all(element in space for element in singles)
    assert [indexer.index(element) for element in singles] == numbers
    assert [indexer.indices(element).tolist() for element in singles] == numbers
    assert indexer.indices(singles).tolist() == numbers
    batch, batched_space = indexer.elements(np.array(numbers)), batch_space(space, len(numbers))
    assert indexer.indices(batch).tolist() == numbers
    assert [indexer.index(element) for element in iterate(batched_space, batch)] == numbers


@given(finite_spaces, st.integers(0, 1000))
def test_every_sample_has_a_number(space, seed):
    space.seed(seed)
    sample, indexer = space.sample(), indexer_for(space)
    again = indexer.element(indexer.index(sample))
    assert np.array_equal(spaces.flatten(space, again), spaces.flatten(space, sample))


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.data())
def test_tuples_and_arrays_are_numbered_alike(counts, data):
    digits = tuple(data.draw(st.integers(0, count - 1)) for count in counts)
    for space in (spaces.MultiDiscrete(counts), spaces.Tuple(map(spaces.Discrete, counts))):
        assert indexer_for(space).index(digits) == np.ravel_multi_index(digits, counts)
        assert indexer_for(space).indices(np.array([digits])) == [np.ravel_multi_index(digits, counts)]


@pytest.mark.parametrize("space", [spaces.MultiDiscrete([3, 2]), spaces.Tuple(map(spaces.Discrete, [3, 2]))])
@pytest.mark.parametrize(
    "element", [(3, 0), (0, -1), (0.5, 0), (np.nan, 0), (np.inf, 0), (1e30, 0), (2**70, 0), (0,), "ab", None]
)
def test_what_is_outside_is_refused(space, element):
    indexer = indexer_for(space)
    for convert in (indexer.index, indexer.indices, lambda bad: indexer.indices([(0, 0), bad])):
        with pytest.raises(ValueError, match="is not in"):
            convert(element)


def test_an_earlier_look_up_does_not_admit_the_wrong_shape():
    indexer = indexer_for(spaces.Discrete(3))
    assert indexer.index(1) == 1
    with pytest.raises(ValueError, match="shape"):
        indexer.index(np.array([1]))


@given(
    st.lists(st.text(max_size=3), min_size=1, unique=True)
    | st.lists(st.integers(), min_size=1, unique=True)
    | st.lists(st.tuples(st.text(max_size=2), st.integers()), min_size=1, unique=True)
)
def test_labels_are_numbered_in_order(labels):
    indexer, numbers = indexer_for(Labels(labels)), list(range(len(labels)))
    assert [indexer.element(number) for number in numbers] == labels
    assert [indexer.indices(label).tolist() for label in labels] == numbers
    assert indexer.indices(labels).tolist() == numbers
    assert indexer.indices(indexer.elements(np.array(numbers))).tolist() == numbers
    with pytest.raises(ValueError, match="no such label"):
        indexer.index("absent")


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (spaces.Box(0, 1), spaces.Discrete(2), "DiscretizeObservation"),
        (spaces.Discrete(2), spaces.Box(0, 1), "Actions must be discrete"),
        (spaces.MultiBinary(100), spaces.Discrete(2), "too large"),
    ],
)
def test_spaces_that_fit_no_table_are_refused(observations, actions, message):
    with pytest.raises(ValueError, match=message):
        table_indexers(observations, actions)
