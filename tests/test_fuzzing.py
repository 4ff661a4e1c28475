import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzzing import TARGETS, WORDS, check


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=50)
@given(data=st.data())
def test_a_damaged_seed_raises_only_our_own_errors(name, data):
    target, seeds = TARGETS[name]
    seed, word = data.draw(st.sampled_from(seeds)), data.draw(st.sampled_from(WORDS))
    start = data.draw(st.integers(0, len(seed)))
    assert check(target, seed[:start] + word + seed[start + data.draw(st.integers(0, 5)) :]) is None
