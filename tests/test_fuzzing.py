import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodefilter import Error
from tests.fuzzing import TARGETS, WORDS, check


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=50)
@given(data=st.data())
def test_a_damaged_seed_raises_only_our_own_errors(name, data):
    target, seeds = TARGETS[name]
    seed, word = data.draw(st.sampled_from(seeds)), data.draw(st.sampled_from(WORDS))
    start = data.draw(st.integers(0, len(seed)))
    try:
        target(seed[:start] + word + seed[start + data.draw(st.integers(0, 5)) :])
    except Error as error:
        assert re.fullmatch("[ -~\n]+", str(error)), "a message could drive a terminal or forge a log line"


@pytest.mark.parametrize("name", TARGETS)
def test_an_undamaged_seed_gets_through_its_target(name):
    """Otherwise the test above would try nothing but the first refusal."""
    target, seeds = TARGETS[name]
    assert [seed for seed in seeds if not check(target, seed)] == []


@pytest.mark.parametrize("blank", "\t\n\r\x1e\x85")
def test_a_control_character_beside_a_count_is_refused(blank):
    with pytest.raises(Error, match="has a character that cannot be in a select"):
        TARGETS["select"][0](f"1:nfilter=bigmem:ncpus=1+{blank}2")


def test_a_filter_inside_the_quotes_of_another_resource_is_no_filter():
    with pytest.raises(Error, match="qsub cut the filter"):
        TARGETS["select"][0]('1:arch="a:nfilter="x not')
