import doctest
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pbs_hooks import codec
from pbs_hooks.codec import plan_fields, request_fields


@pytest.mark.parametrize("fields", [request_fields, plan_fields])
@settings(max_examples=50, derandomize=True)
@given(pairs=st.lists(st.tuples(st.text(), st.text()), max_size=4))
def test_any_text_comes_back_and_none_can_split_a_resource_list(fields, pairs):
    text = fields().with_pairs(pairs).text
    assert fields(text).pairs() == [("v", "1"), *pairs]
    assert set(text).isdisjoint(",;'\"\n")


def test_a_change_leaves_the_other_fields_letter_for_letter():
    plan = plan_fields("v=1/was=old/same.model.a[/chunk=9/]=bro")
    assert plan.with_values(was="new").text == "v=1/same.model.a[/chunk=9/]=bro/was=new"


def test_a_later_version_is_told_apart():
    assert request_fields(None).is_of_our_version
    assert not request_fields("v=2&select=1").is_of_our_version


def test_the_example_holds():
    assert doctest.testmod(codec) == (0, 3)


def test_reading_plain_fields_imports_nothing():
    program = (
        f"import sys; before = set(sys.modules); exec(open({codec.__file__!r}).read());"
        "print(plan_fields('v=1/same.switch=sw1').under('same.'), set(sys.modules) - before)"
    )
    printed = subprocess.check_output([sys.executable, "-S", "-c", program], universal_newlines=True)
    assert printed == "[('switch', 'sw1')] set()\n"
