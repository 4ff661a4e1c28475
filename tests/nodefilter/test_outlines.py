"""A filter that is made from a remembered outline is the one that lark makes of its whole text."""

from hypothesis import given, settings
from hypothesis import strategies as st

from nodefilter import FilterError, parse
from nodefilter.parser import _alternatives
from nodefilter.syntax import Comparison, Negation, Word, alternatives

JOINTS = [" and ", " or ", " else ", ".and.", ".OR.", " and not ", " or !", ".and.not.", " ", "", ".", " in ", "|"]
TESTS = ["a", "x", "not_a", "b==c", "b.ge.1.5gb", "h!=n[1,2]", "b=and", "b == c", "'q r'", "1<b<3", "m/n>2", "or", "b="]


def words(node):
    if isinstance(node, Word):
        return [(node.text, node.span)]
    if isinstance(node, Comparison):
        return [each for word in (node.subject, *node.choices) for each in words(word)]
    return [each for own in ([node.operand] if isinstance(node, Negation) else node.operands) for each in words(own)]


def outcome(read, text):
    try:
        return [(node, words(node)) for node in read(text)]
    except FilterError as error:
        return str(error)


texts = st.recursive(
    st.sampled_from(TESTS),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(JOINTS), inner).map("".join),
        st.builds(str.format, st.sampled_from(["({})", "{{ {} }}", "not {}", "not({})", "not.{}", "({}"]), inner),
    ),
    max_leaves=5,
)


@settings(max_examples=600)
@given(texts)
def test_both_ways_give_the_same_nodes_places_and_errors(text):
    assert outcome(lambda each: alternatives(parse(each)), text) == outcome(_alternatives, text)
